// Brings a team down to a power of two: the first few members pair up, and one of each pair sits out.
import { range } from '@hccl/base';
import type { Slices } from '../slices.js';
import type { Team } from '../team.js';

export class Folding {
  /** The members that stay, which are a power of two. */
  readonly core: number[];
  private readonly pairs: number;

  /** The member of each pair with the root's parity stays. */
  constructor(
    private readonly team: Team,
    private readonly root: number = 0,
  ) {
    const size = 2 ** Math.floor(Math.log2(team.size));
    this.pairs = team.size - size;
    this.core = range(size).map((v) => (v < this.pairs ? 2 * v + (root & 1) : v + this.pairs));
  }

  /** The members that core member `v` stands for. */
  standsFor(v: number): number[] {
    return v < this.pairs ? [2 * v, 2 * v + 1] : [v + this.pairs];
  }

  /** Those who sit out hand data to their partners. */
  foldIn(action: 'recv' | 'recvReduce', dataOf: (idle: number) => Slices): void {
    this.pairUp(dataOf, 'send', action);
  }

  /** Those who sat out get data back. */
  foldOut(dataOf: (idle: number) => Slices): void {
    this.pairUp(dataOf, 'recv', 'send');
  }

  private pairUp(
    dataOf: (idle: number) => Slices,
    idle: 'send' | 'recv',
    staying: 'send' | 'recv' | 'recvReduce',
  ): void {
    const { team } = this;
    if (this.pairs === 0) return;
    team.step();
    if (team.rank >= 2 * this.pairs) return;
    const partner = team.rank ^ 1;
    if ((team.rank ^ this.root) & 1) team[idle](partner, dataOf(team.rank));
    else team[staying](partner, dataOf(partner));
  }

  /** Runs a phase of log₂ steps on the core, while the others let as many steps pass. */
  onCore(write: (core: Team) => void): void {
    if (this.core.includes(this.team.rank)) this.team.among(this.core, write);
    else for (let size = 1; size < this.core.length; size *= 2) this.team.step();
  }
}
