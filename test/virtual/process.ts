// One rank's process, with the real host and the real engine, on virtual time. Each thread has a clock of its own, so
// that the host can be busy while the device thread goes on.
import { sleep, VirtualClock } from '@hccl/base';
import { Bridge, Device } from '@hccl/device';
import { Engine } from '@hccl/engine';
import { MemoryTransport } from '@hccl/link';
import { Host } from '@hccl/runtime';
import { returnHeap, takeHeap } from './heaps.js';
import { VirtualMailbox } from './mailbox.js';

export class VirtualProcess {
  state = 'running';
  /** The lines of its log, as "level: message". */
  readonly log = [];
  readonly transport;
  readonly host;
  private readonly hostClock;
  private readonly deviceClock;
  private readonly heap = takeHeap();
  /** While a timer is pending, the host is not idle. */
  private pendingTimers = 0;

  /** `aheadMs` puts it on a machine of its own, whose clock is that far ahead. */
  constructor(
    private readonly timeline,
    network,
    name,
    aheadMs,
    host,
    // A rank with a core to itself would poll, and virtual time does not pass while anything runs.
    cores = 0,
  ) {
    this.hostClock = new VirtualClock(timeline, aheadMs);
    this.deviceClock = new VirtualClock(timeline, aheadMs);
    this.transport = new MemoryTransport(network, this.deviceClock, host);
    const commands = new VirtualMailbox((action) => this.deviceClock.after(network.delayMs(), action));
    const notices = new VirtualMailbox((action) => this.hostClock.after(network.delayMs(), action));
    const log = (level, _rank, message) => this.log.push(`${level}: ${message}`);
    const platform = {
      clock: this.deviceClock,
      transport: this.transport,
      hostname: aheadMs === 0 ? 'machine' : name,
      cores,
      processId: name,
      log,
      signalSelf: (signal) => this.deviceClock.afterInput(() => (signal === 'SIGKILL' ? this.kill() : this.pause())),
    };
    new Engine(platform, this.heap, { commands, notices });
    const device = new Device(this.heap, new Bridge(commands, notices));
    this.host = new Host(device, { log, isIdle: async () => this.pendingTimers === 0 });
  }

  async sleep(ms) {
    this.pendingTimers++;
    await sleep(this.hostClock, ms);
    this.pendingTimers--;
  }

  /** The host reads no notices meanwhile. Unlike a real spin, it must be awaited. */
  async spin(ms) {
    this.hostClock.pause();
    this.timeline.at(this.timeline.now + ms, () => this.state === 'running' && this.hostClock.resume());
    await this.sleep(0);
  }

  pause() {
    if (this.state !== 'running') return;
    this.state = 'paused';
    this.hostClock.pause();
    this.deviceClock.pause();
  }

  resume() {
    if (this.state !== 'paused') return;
    this.state = 'running';
    this.deviceClock.resume();
    this.hostClock.resume();
  }

  kill() {
    this.pause();
    this.state = 'ended';
    this.transport.kill();
  }

  /** Ends as a program does that runs to its end. */
  async exit() {
    await this.host.engine.ask.leave(new Int32Array(new SharedArrayBuffer(4)));
    this.kill();
  }

  /** Nothing of its job may run after this. */
  dispose() {
    returnHeap(this.heap);
  }
}
