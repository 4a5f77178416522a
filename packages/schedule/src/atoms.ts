// The data of a schedule, cut at every boundary that any rank uses, so that each piece has one history.
import { ascending, range } from '@hccl/base';
import { blockCount, blocksOf, type Problem } from './collectives.js';
import { Flaw } from './flaw.js';
import type { Step } from './schedule.js';
import { nameSlice, type Slice, type Slices } from './slices.js';

export class Atoms {
  readonly slices: Slice[] = [];
  private readonly starts: Map<number, number>[];

  constructor(problem: Problem, stepsByRank: Step[][]) {
    const cuts = range(blocksOf(problem)).map((block) => new Set([0, blockCount(problem, block)]));
    stepsByRank.forEach((steps, rank) =>
      steps.forEach(({ transfers }, step) => {
        for (const transfer of transfers) {
          for (const slice of transfer.slices) {
            const { block, start, end } = slice;
            const inside = Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start < end;
            if (!inside || !cuts[block] || end > blockCount(problem, block))
              throw new Flaw({ rank, step, transfer }, `${nameSlice(slice)} is outside the data`);
            cuts[block].add(start).add(end);
          }
        }
      }),
    );
    this.starts = cuts.map((points, block) => {
      const sorted = ascending(points);
      const first = this.slices.length;
      for (let i = 1; i < sorted.length; i++) this.slices.push({ block, start: sorted[i - 1], end: sorted[i] });
      return new Map(sorted.map((point, i) => [point, first + i]));
    });
  }

  of(slices: Slices): number[] {
    const atoms: number[] = [];
    for (const { block, start, end } of slices) {
      for (let atom = this.starts[block].get(start)!, last = this.starts[block].get(end)!; atom < last; atom++)
        atoms.push(atom);
    }
    return atoms;
  }

  name(atom: number): string {
    return nameSlice(this.slices[atom]);
  }
}
