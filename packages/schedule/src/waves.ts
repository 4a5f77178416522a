// Sockets on one machine are fastest while their data stays in the processor's caches. So an unpaced round runs in
// waves: each takes one stripe of every part through all the steps, and at most two are under way at once.
import { largest, range } from '@hccl/cluster';
import { type Problem, traitsOf } from './collectives.js';
import type { Slice, Slices } from './slices.js';
import { partCount } from './team.js';

/** Picks a wave's elements out of some slices. */
export type Wave = (slices: Slices) => Slices;

export const ONE_WAVE: readonly Wave[] = [(slices): Slices => slices];

/** A schedule treats each element by itself, so waves change neither where an element goes nor its order of reduction. */
export function wavesOf({ collective, counts, elementBytes, topology }: Problem, stripeBytes: number): readonly Wave[] {
  const longest = typeof counts === 'number' ? counts : largest(counts);
  const period = traitsOf(collective).dimensions === 0 ? partCount(longest, elementBytes, topology.length) : longest;
  const stripe = stripeBytes / elementBytes;
  if (period <= stripe) return ONE_WAVE;
  return range(Math.ceil(period / stripe)).map((wave) => (slices) => {
    const picked: Slice[] = [];
    for (const { block, start, end } of slices) {
      for (let part = start - (start % period); part < end; part += period) {
        const from = Math.max(start, part + wave * stripe);
        const to = Math.min(end, part + Math.min(period, (wave + 1) * stripe));
        if (from < to) picked.push({ block, start: from, end: to });
      }
    }
    return picked;
  });
}
