// Causes the faults that `hccl-node/testing` offers, so that users can test how their programs cope.
import type { FaultService } from '@hccl/device';
import { subscribe } from '@hccl/base';
import type { Override } from '@hccl/fabric';
import type { ThreadContext } from '../job.js';
import type { Handles } from './handles.js';

/** Lets peers finish the call before and begin this one, and then lets the signal take effect. */
const TRAP_DELAY_MS = 100;

export class FaultServer implements FaultService {
  /** Signals, by the number of the call. */
  private readonly traps = new Map<number, NodeJS.Signals>();

  constructor(
    private readonly thread: ThreadContext,
    private readonly handles: Handles,
  ) {}

  trap(call: number, signal: NodeJS.Signals): void {
    if (this.traps.size === 0) this.watchCalls();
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

  /** The first round of a trapped call has its sends held back, and the process is signalled meanwhile. */
  private watchCalls(): void {
    const { loop, clock, platform } = this.thread;
    const signalsByOp = new Map<number, NodeJS.Signals>();
    let calls = 0;
    subscribe(loop.events, {
      callQueued: (op) => {
        if (this.traps.has(++calls)) signalsByOp.set(op, this.traps.get(calls)!);
      },
      roundStarting(op, round) {
        const signal = signalsByOp.get(op);
        if (!signalsByOp.delete(op)) return;
        round.holdsSends = true;
        loop.timers.at(clock.now() + TRAP_DELAY_MS, () => {
          platform.signalSelf(signal!);
          loop.timers.at(clock.now() + TRAP_DELAY_MS, () => round.openSends());
        });
      },
    });
  }
}
