// `shrink`, as the host sees it. The device threads elect the survivors, and a barrier on the new communicator then
// proves that they all have the same list. If another rank is lost before that, it goes round again.
import { HcclError } from '@hccl/base';
import { barrierCall } from './calls/control.js';
import { queueCall } from './calls/queued-call.js';
import { HostComm } from './host-comm.js';

export class Shrinking {
  readonly result: Promise<HostComm>;
  /** The result of the last election, until its barrier has passed. */
  unconfirmed: HostComm | undefined;

  constructor(private readonly old: HostComm) {
    this.result = this.run();
  }

  private async run(): Promise<HostComm> {
    this.old.checkOpen('shrink');
    let next = await this.elect(this.old);
    while (!(await this.confirm(next))) {
      const failed = next;
      next = await this.elect(failed).finally(() => failed.destroy());
    }
    this.unconfirmed = undefined;
    return next;
  }

  private async elect(from: HostComm): Promise<HostComm> {
    const { world, engine, worldRanks, stream, splitStrategy } = this.old;
    const handle = world.host.newHandle();
    const survivors = await engine.ask.shrink(handle, from.handle, worldRanks);
    this.unconfirmed = new HostComm(world, handle, survivors, stream, `${from.name}, shrunk`);
    this.unconfirmed.splitStrategy = splitStrategy;
    return this.unconfirmed;
  }

  /** False if another rank has been lost. */
  private async confirm(next: HostComm): Promise<boolean> {
    try {
      const options = { timeoutMs: next.world.settings.connectTimeoutMs, stream: next.device.createStream() };
      const barrier = barrierCall(next, options);
      queueCall(barrier);
      await barrier.deferred.promise;
      return true;
    } catch (error) {
      if (error instanceof HcclError && error.fatal && !next.closing) return false;
      throw error;
    }
  }
}
