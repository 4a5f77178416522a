// `grow`, as a survivor's host sees it. In each attempt the device threads form a new job with the newcomers. Whatever
// comes of that, the survivors then shrink their old communicator, which makes them agree on who is left and on whether
// all have the new job. If not, they drop it, and try again from the shrunken communicator until the time is up.
import { HcclError, ranksHave } from '@hccl/base';
import { exchangeAside } from './calls/control.js';
import type { HostComm } from './host-comm.js';
import { Shrinking, type CommitVote } from './shrink.js';

/** How long a rank whose shrink has failed listens for word that the others have gone on in the new job. */
const OUTCOME_MS = 2000;

interface Grown {
  id: number;
  comm: HostComm;
}

const isFull = ({ size, world }: HostComm): boolean => size === world.topology.length;

const grownName = (id: number): string => `world ${id}`;

export class Growing {
  readonly result: Promise<HostComm>;
  /** If others have called `shrink` in place of `grow`, the communicator that this rank now shares with them. */
  fallback: HostComm | undefined;
  private shrinking: Shrinking | undefined;
  private isOver = false;

  constructor(
    private current: HostComm,
    private leftMs: number,
  ) {
    this.result = this.run().finally(() => (this.isOver = true));
  }

  /** Whether the ranks have held an election on the communicator that was to grow. */
  get hasHeldElection(): boolean {
    return this.shrinking !== undefined;
  }

  async abort(): Promise<void> {
    if (this.isOver) return;
    await Promise.all([this.shrinking?.unconfirmed?.abort(), this.current.abort()]);
  }

  private async run(): Promise<HostComm> {
    const first = this.current;
    await first.workEnded();
    try {
      let result: HostComm | undefined;
      while (!result) result = await this.conclude(await this.attempt(), first);
      if (this.current !== result) await this.current.destroy();
      first.hasGrown = true;
      await first.destroy();
      return result;
    } catch (error) {
      if (this.current !== first && this.current !== this.fallback) await this.current.destroy();
      throw error;
    }
  }

  private async attempt(): Promise<Grown | undefined> {
    const { current } = this;
    const { world, engine } = current;
    if (!(await this.haveAllCalled()) || isFull(current)) return undefined;
    const handle = world.host.newHandle();
    const { grown, leftMs } = await engine.ask.grow(handle, current.handle, this.leftMs);
    this.leftMs = leftMs;
    return grown && { id: grown.id, comm: current.successor(handle, grown.members, grownName(grown.id)) };
  }

  /** False if a rank has been lost. It throws if one has made another call in place of `grow`, or none. */
  private async haveAllCalled(): Promise<boolean> {
    const { current } = this;
    current.checkOpen('grow');
    if (current.failure) return false;
    try {
      await exchangeAside(current, 'grow', [0]);
      return true;
    } catch (error) {
      if (error instanceof HcclError && error.code === 'HCCL_E_REMOTE') return false;
      throw error;
    }
  }

  /** Gives the communicator to go on with, or undefined for another attempt. */
  private async conclude(grown: Grown | undefined, first: HostComm): Promise<HostComm | undefined> {
    const before = this.current;
    const { engine } = before;
    this.shrinking = new Shrinking(before, (survivors) => {
      const isWhole = survivors.size === before.size && !grown?.comm.failure;
      return { isGrowing: true, grownId: grown && isWhole ? grown.id : 0, isOutOfTime: this.leftMs === 0 };
    });
    let votes: CommitVote[];
    try {
      ({ comm: this.current, votes } = await this.shrinking.result);
    } catch (error) {
      if (grown && !before.closing && (await engine.ask.isGrowthKept(grown.comm.handle, OUTCOME_MS))) return grown.comm;
      await grown?.comm.destroy();
      throw error;
    }
    const isKept = grown !== undefined && votes.every(({ grownId }) => grownId === grown.id);
    if (isKept) engine.tell.keepGrowth(grown.comm.handle);
    else await grown?.comm.destroy();
    if (before !== first) await before.destroy();
    if (isKept) return grown.comm;
    this.checkAllAreGrowing(votes);
    return isFull(this.current) || votes.some(({ isOutOfTime }) => isOutOfTime) ? this.current : undefined;
  }

  /** A failure can reach some ranks before they call `grow`, and others after. */
  private checkAllAreGrowing(votes: CommitVote[]): void {
    const ranks = this.current.worldRanks.filter((_, rank) => !votes[rank].isGrowing);
    if (ranks.length === 0) return;
    this.fallback = this.current;
    const message = `grow cannot go on, as ${ranksHave(ranks)} called shrink after a failure: call shrink here too`;
    throw new HcclError('HCCL_E_REMOTE', message, { ranks, fatal: true });
  }
}
