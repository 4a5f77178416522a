// What AICB's and SimAI's files have in common. They give only the sizes of their groups, and Megatron's order says who is in each.
import type { Source } from '@hccl/files';
import { mustBe, plural } from '@hccl/base';
import { Grid } from '../grid.js';
import { checkRankCount } from '../workload-checks.js';
import { MAX_CALL_BYTES } from '../workload-schema.js';

export interface Layout {
  grid: Grid;
  /** By the name of a group, the axes that it runs along. */
  axes: Map<string, readonly string[]>;
  assumptions: string[];
}

/** The lists of a group, among `ranks` or else all ranks. */
export const listsOfGroup = ({ grid, axes }: Layout, group: string, ranks?: number[]): number[][] =>
  group === 'embedding' ? grid.listsOfEnds() : grid.listsAlong(axes.get(group)!, ranks);

export const MEGATRON_ORDER =
  "Groups are laid out in Megatron's order, tp-ep-dp-pp, so the ranks of a TP group are neighbours.";

export const ranksOfCluster = (ranks: number): string =>
  `The file does not say how many ranks there are, so it has the cluster's ${ranks}.`;

export function megatronGrid(source: Source, ranks: number, sizes: Record<'tp' | 'ep' | 'pp', number>): Grid {
  const { tp, ep, pp } = sizes;
  checkRankCount(source, ranks);
  if (![tp, ep, pp].every(Number.isInteger) || ranks % (tp * ep * pp) !== 0)
    throw source.refuse(`TP ${tp}, EP ${ep} and PP ${pp} do not fit ${plural(ranks, 'rank')}`);
  return new Grid({ ...sizes, dp: ranks / (tp * pp) });
}

export const NS_PER_US = 1000;

/** A size or a time in one of their rows. */
export function numberIn(source: Source, place: string, what: string, text: string): number {
  if (/^\d+(\.\d*)?(e[+-]?\d+)?$/i.test(text) && Number(text) <= MAX_CALL_BYTES) return Number(text);
  throw source.refuse(`${place}: ${mustBe(what, text, `a number from 0 to ${MAX_CALL_BYTES}`)}`);
}
