// Causes the faults that `hccl-node/testing` offers, so that users can test how their programs cope.
import type { FaultService } from '@hccl/device';
import type { Override } from '@hccl/fabric';
import type { SendHook } from '../calls/round-runner.js';
import type { ThreadContext } from '../job.js';
import type { Handles } from './handles.js';

/** Lets peers finish the call before and begin this one, and then lets the signal take effect. */
const TRAP_DELAY_MS = 100;

export class FaultServer implements FaultService {
  /** Signals, by the number of the call. */
  private readonly traps = new Map<number, NodeJS.Signals>();
  private calls = 0;

  constructor(
    private readonly thread: ThreadContext,
    private readonly handles: Handles,
  ) {}

  trap(call: number, signal: NodeJS.Signals): void {
    this.traps.set(call, signal);
  }

  cut(rank: number): void {
    for (const { membership, comms } of this.handles.jobs) {
      membership.peers.muted.add(rank);
      comms.muteLinksTo(rank);
    }
  }

  throttle(override: Override): void {
    this.thread.throttles.add(override);
  }

  /** Counts a call. If it is trapped, this gives a hook that holds its sends back and signals the process. */
  hookForNextCall(): SendHook | undefined {
    const signal = this.traps.size > 0 ? this.traps.get(++this.calls) : undefined;
    if (!signal) return undefined;
    const { loop, clock, platform } = this.thread;
    return (openSends) =>
      loop.timers.at(clock.now() + TRAP_DELAY_MS, () => {
        platform.signalSelf(signal);
        loop.timers.at(clock.now() + TRAP_DELAY_MS, openSends);
      });
  }
}
