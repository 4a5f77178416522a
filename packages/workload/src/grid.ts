// Ranks as a grid with an axis for each kind of parallelism, as Megatron lays them out.
import { groupBy, range } from '@hccl/base';

/** The name and the length of each axis. Along the first, ranks are neighbours. */
export type Axes = [name: string, length: number][];

export class Grid {
  readonly size: number;

  constructor(private readonly axes: Axes) {
    this.size = axes.reduce((product, [, length]) => product * length, 1);
  }

  positionOf(rank: number, axis: string): number {
    let rest = rank;
    for (const [name, length] of this.axes) {
      if (name === axis) return rest % length;
      rest = Math.floor(rest / length);
    }
    return 0;
  }

  ranksAt(axis: string, position: number): number[] {
    return range(this.size).filter((rank) => this.positionOf(rank, axis) === position);
  }

  /** Each rank at one position on an axis, with its like at another. */
  pairsBetween(axis: string, from: number, to: number): [number, number][] {
    const receivers = this.ranksAt(axis, to);
    return this.ranksAt(axis, from).map((rank, i) => [rank, receivers[i]]);
  }

  /** Lists of ranks that differ only along the axes that are named. */
  listsAlong(names: readonly string[], ranks: readonly number[] = range(this.size)): number[][] {
    const others = this.axes.filter(([name]) => !names.includes(name));
    return groupBy(ranks, (rank) => others.map(([name]) => this.positionOf(rank, name)).join());
  }
}
