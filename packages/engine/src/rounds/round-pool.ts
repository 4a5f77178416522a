// A round has an object for each chunk of its plan. Programs make the same call over and over, so a round that has ended
// well is kept for the next run of its plan.
import type { Plan } from '@hccl/schedule';
import type { RoundSetup } from './round-state.js';
import { Round } from './round.js';

export class RoundPool {
  private readonly idle = new WeakMap<Plan, Round | undefined>();

  constructor(private readonly setup: RoundSetup) {}

  take(plan: Plan): Round {
    const round = this.idle.get(plan) ?? new Round(this.setup, plan);
    this.idle.set(plan, undefined);
    return round;
  }

  giveBack(round: Round): void {
    this.idle.set(round.plan, round);
  }
}
