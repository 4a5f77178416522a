// A round whose chunks keep time: they are paced as the fabric says, or are watched for a trace, or both.
import { getOrInsert } from '@hccl/base';
import type { Network } from '@hccl/fabric';
import type { PlanCosts, RoundTerms } from '@hccl/planner';
import type { Plan } from '@hccl/schedule';
import type { RoundOwner, RoundSetup } from './round-state.js';
import { Round } from './round.js';
import { TimedSend, Timing } from './timed-chunks.js';

export class TimedRound extends Round {
  private readonly costsByNetwork = new Map<Network, PlanCosts>();

  constructor(
    setup: RoundSetup,
    plan: Plan,
    isPayload: boolean,
    private readonly isPaced: boolean,
    private readonly timing: Timing = new Timing(),
  ) {
    super(setup, plan, isPayload, timing);
  }

  override get isPacing(): boolean {
    return this.timing.inPorts > 0 || this.run.left === 0;
  }

  override reset(
    owner: RoundOwner,
    seq: number,
    round: number,
    regions: number[],
    startAt: number,
    terms?: RoundTerms,
  ): void {
    const { setup, timing, run } = this;
    super.reset(owner, seq, round, regions, startAt);
    timing.dilation = this.isPaced ? setup.pace.dilation : 0;
    timing.usedPorts = false;
    // A paced round spends most of its time waiting for deadlines, so polling would only take a core from others.
    this.polls = setup.canPoll && timing.dilation === 0;
    if (!terms || timing.dilation === 0) return;
    if (terms.callMs > 0) run.reset(startAt + terms.callMs * timing.dilation);
    const network = setup.throttles.appliedTo(terms.network);
    timing.costs = getOrInsert(this.costsByNetwork, network, () => setup.links.costsOf(run.plan, network));
    timing.costs.reset();
  }

  override cancel(done: () => void): void {
    this.setup.links.epoch.pacer.drop((chunk) => chunk instanceof TimedSend && chunk.envelope === this);
    super.cancel(done);
  }

  /** A paced chunk is written as it departs, so the last one may still have time to serve. */
  protected override onTasksDone(): void {
    if (this.timing.dilation > 0) this.setup.loop.timers.at(this.run.endAt, this.onTimeServed);
    else super.onTasksDone();
  }

  private readonly onTimeServed = (endAt: number): void => {
    const { owner, timing } = this;
    const now = this.setup.loop.clock.now();
    if (timing.usedPorts) owner.lateMs = Math.max(owner.lateMs, now - endAt);
    this.end(timing.usedPorts ? endAt : now);
  };
}
