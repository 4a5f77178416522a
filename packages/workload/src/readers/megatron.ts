// What AICB's and SimAI's files have in common. They give only the sizes of their groups, and Megatron's order says who is in each.
import type { Source } from '@hccl/files';
import { mustBe, plural } from '@hccl/base';
import { Grid } from '../grid.js';
import { MAX_CALL_BYTES, MAX_WORKLOAD_RANKS } from '../workload.js';

export const MEGATRON_ORDER =
  "Groups are laid out in Megatron's order, tp-ep-dp-pp, so the ranks of a TP group are neighbours.";
export const NO_WORLD_SIZE = 'it does not say how many ranks there are: give the cluster, as with --ranks 128';

export function megatronGrid(source: Source, ranks: number, { tp, ep, pp }: Record<'tp' | 'ep' | 'pp', number>): Grid {
  if (ranks > MAX_WORKLOAD_RANKS) throw source.refuse(`it has ${ranks} ranks, and the limit is ${MAX_WORKLOAD_RANKS}`);
  if (![tp, ep, pp].every(Number.isInteger) || ranks % (tp * ep * pp) !== 0)
    throw source.refuse(`TP ${tp}, EP ${ep} and PP ${pp} do not fit ${plural(ranks, 'rank')}`);
  return new Grid([
    ['tp', tp],
    ['ep', ep],
    ['dp', ranks / (tp * ep * pp)],
    ['pp', pp],
  ]);
}

/** Both formats give times in nanoseconds. */
export const NS_PER_US = 1000;

/** A size or a time in one of their rows. */
export function numberIn(source: Source, place: string, what: string, text: string): number {
  if (/^\d+(\.\d*)?(e\+?\d+)?$/i.test(text) && Number(text) <= MAX_CALL_BYTES) return Number(text);
  throw source.refuse(`${place}: ${mustBe(what, text, `a number from 0 to ${MAX_CALL_BYTES}`)}`);
}
