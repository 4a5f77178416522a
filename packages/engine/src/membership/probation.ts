// A job that `grow` has formed is on probation. If its root dies as it lets the ranks go, only some of them have the new
// job. So the survivors then agree, in their old job, on whether to keep it, and the newcomers wait for that verdict.
import { Deferred } from '@hccl/base';
import type { Membership } from './membership.js';

export class Probation {
  private readonly verdict = new Deferred<boolean>();
  private isOver = false;

  /** With no survivors it is a new job, and there is nothing to decide. */
  constructor(
    private readonly membership: Membership,
    readonly survivors: readonly number[],
  ) {
    membership.gossip.on('verdict', ({ isKept }) => this.end(isKept));
    if (survivors.length === 0) this.end(true);
  }

  /** Whether the job is kept. To leave it is always safe, so silence counts as no. */
  awaitVerdict(limitMs: number): Promise<boolean> {
    const timer = this.membership.peers.networking.clock.after(limitMs, () => this.verdict.resolve(false));
    return this.verdict.promise.finally(() => timer.cancel());
  }

  /** Only a survivor has a say, and only the first verdict counts. */
  announce(isKept: boolean): void {
    const { gossip, roster } = this.membership;
    if (!this.isOver && this.survivors.includes(roster.rank))
      gossip.publish({ type: 'verdict', isKept }, `verdict ${isKept}`);
    this.end(isKept);
  }

  tick(): void {
    if (!this.isOver && this.survivors.every((rank) => this.membership.roster.isGone(rank))) this.end(false);
  }

  private end(isKept: boolean): void {
    this.isOver = true;
    this.verdict.resolve(isKept);
  }
}
