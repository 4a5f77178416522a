// `shrink`, as the host sees it. The device threads elect the survivors, and an exchange on the new communicator then
// proves that they all have the same list. If another rank is lost before that, it goes round again.
import { HcclError } from '@hccl/base';
import { exchangeAside } from './calls/control.js';
import { HostComm } from './host-comm.js';

/** Whether a rank would commit to a grown job. `grow` ends each attempt with a shrink, whose exchange has the votes. */
export interface CommitVote {
  isGrowing: boolean;
  /** The id of the grown communicator that it would go on with, or 0. */
  grownId: number;
  isOutOfTime: boolean;
}

export interface Shrunk {
  comm: HostComm;
  votes: CommitVote[];
}

const NOT_GROWING: CommitVote = { isGrowing: false, grownId: 0, isOutOfTime: false };

export class Shrinking {
  readonly result: Promise<Shrunk>;
  /** The result of the last election, until its exchange has passed. */
  unconfirmed: HostComm | undefined;

  /** `voteAmong` is asked once, after the first election, so that every exchange hears the same from this rank. */
  constructor(
    private readonly old: HostComm,
    voteAmong: (survivors: HostComm) => CommitVote = () => NOT_GROWING,
  ) {
    this.result = this.run(voteAmong);
  }

  private async run(voteAmong: (survivors: HostComm) => CommitVote): Promise<Shrunk> {
    this.old.checkOpen('shrink');
    let comm = await this.elect(this.old);
    const vote = voteAmong(comm);
    for (;;) {
      const votes = await this.confirm(comm, vote);
      if (votes) {
        await this.old.putFailureBehind();
        this.unconfirmed = undefined;
        return { comm, votes };
      }
      const failed = comm;
      comm = await this.elect(failed).finally(() => failed.destroy());
    }
  }

  private async elect(from: HostComm): Promise<HostComm> {
    const { world, engine, worldRanks } = this.old;
    const handle = world.host.newHandle();
    const survivors = await engine.ask.shrink(handle, from.handle, worldRanks);
    this.unconfirmed = this.old.successor(handle, survivors, `${from.name}, shrunk`);
    return this.unconfirmed;
  }

  /** Undefined if another rank has been lost. */
  private async confirm(
    next: HostComm,
    { isGrowing, grownId, isOutOfTime }: CommitVote,
  ): Promise<CommitVote[] | undefined> {
    try {
      const own = [Number(isGrowing), grownId, Number(isOutOfTime)];
      const rows = await exchangeAside(next, 'shrink', own, next.world.settings.connectTimeoutMs);
      return rows.map(([growing, id, late]) => ({ isGrowing: growing === 1, grownId: id, isOutOfTime: late === 1 }));
    } catch (error) {
      if (error instanceof HcclError && error.fatal && !next.closing) return undefined;
      throw error;
    }
  }
}
