// `shrink`, as the host sees it. The device threads elect the survivors, and an exchange on the new communicator then
// proves that they all have the same list. If another rank is lost before that, it goes round again.
import { HcclError } from '@hccl/base';
import { exchangeAside } from './calls/control.js';
import { HostComm } from './host-comm.js';

/** What a rank says in that exchange. `grow` ends each attempt with a shrink, and learns from this how it went. */
export interface Stance {
  isGrowing: boolean;
  /** The id of the grown communicator that it would go on with, or 0. */
  grownId: number;
  isOutOfTime: boolean;
}

export interface Shrunk {
  comm: HostComm;
  stances: Stance[];
}

const NOT_GROWING: Stance = { isGrowing: false, grownId: 0, isOutOfTime: false };

export class Shrinking {
  readonly result: Promise<Shrunk>;
  /** The result of the last election, until its exchange has passed. */
  unconfirmed: HostComm | undefined;

  /** `stanceAmong` is asked once, after the first election, so that every exchange hears the same from this rank. */
  constructor(
    private readonly old: HostComm,
    stanceAmong: (survivors: HostComm) => Stance = () => NOT_GROWING,
  ) {
    this.result = this.run(stanceAmong);
  }

  private async run(stanceAmong: (survivors: HostComm) => Stance): Promise<Shrunk> {
    this.old.checkOpen('shrink');
    let comm = await this.elect(this.old);
    const stance = stanceAmong(comm);
    for (;;) {
      const stances = await this.confirm(comm, stance);
      if (stances) {
        await this.old.putFailureBehind();
        this.unconfirmed = undefined;
        return { comm, stances };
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
  private async confirm(next: HostComm, { isGrowing, grownId, isOutOfTime }: Stance): Promise<Stance[] | undefined> {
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
