// `grow` ends as a two-phase commit does. If the root dies as it lets the ranks go, only some of them have the new job.
// So that job is only prepared until the survivors have voted, in their old job, and the newcomers wait for the outcome.
import { Deferred } from '@hccl/base';
import type { Membership } from './membership.js';

export class PreparedState {
  private readonly outcome = new Deferred<boolean>();
  private isOver = false;

  /** With no survivors it is a new job, and there is nothing to decide. */
  constructor(
    private readonly membership: Membership,
    readonly survivors: readonly number[],
  ) {
    membership.gossip.on('outcome', ({ isKept }) => this.end(isKept));
    if (survivors.length === 0) this.end(true);
  }

  /** Whether the job is kept. To leave it is always safe, so silence counts as no. */
  awaitOutcome(limitMs: number): Promise<boolean> {
    const timer = this.membership.peers.networking.clock.after(limitMs, () => this.outcome.resolve(false));
    return this.outcome.promise.finally(() => timer.cancel());
  }

  /** Only a survivor has a say, and only the first outcome counts. */
  announce(isKept: boolean): void {
    const { gossip, roster } = this.membership;
    if (!this.isOver && this.survivors.includes(roster.rank))
      gossip.publish({ type: 'outcome', isKept }, `outcome ${isKept}`);
    this.end(isKept);
  }

  tick(): void {
    if (!this.isOver && this.survivors.every((rank) => this.membership.roster.isGone(rank))) this.end(false);
  }

  private end(isKept: boolean): void {
    this.isOver = true;
    this.outcome.resolve(isKept);
  }
}
