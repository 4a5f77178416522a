// Programs make the same call over and over, so a round that has ended well is kept for the next run of its plan.
import type { Plan } from '@hccl/schedule';
import type { RoundSetup } from './round-state.js';
import { Round } from './round.js';
import { TimedRound } from './timed-round.js';

/** Control traffic is neither paced nor counted. */
export type TrafficClass = 'control' | 'unpaced' | 'paced';

export class RoundPool {
  /** Its user takes it, and puts it back. */
  idle: Round | undefined = undefined;

  constructor(
    readonly plan: Plan,
    readonly traffic: TrafficClass,
  ) {}

  newRound(setup: RoundSetup): Round {
    const { plan, traffic } = this;
    const [isPayload, isPaced] = [traffic !== 'control', traffic === 'paced'];
    if (isPaced || setup.loop.events.chunkEnded) return new TimedRound(setup, plan, isPayload, isPaced);
    return new Round(setup, plan, isPayload);
  }
}
