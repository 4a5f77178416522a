// Sockets on one machine are fastest while their data stays in the processor's caches. So an unpaced round runs in
// waves: each takes one stripe of every part through all the steps, and at most two are under way at once.
import { range } from '@hccl/base';
import { longestCount, type Problem, traitsOf } from './collectives.js';
import type { Slice, Slices } from './slices.js';
import { partCount } from './team.js';

/** Picks a wave's elements out of some slices. */
export type Wave = (slices: Slices) => Slices;

/** How much of the caches we count on, for all ranks together. */
export const CACHE_BYTES = 8 * 2 ** 20;
/** Large, to save system calls. A stripe is at most one chunk. */
export const UNPACED_CHUNK_BYTES = 2 ** 20;
/** A narrower stripe would cost more in frames than it saves. */
const NARROW_BYTES = 2 ** 19;

/** In elements, so that a stripe of any type ends on a whole cache line. */
const STRIPE_ALIGNMENT = 64;

export const ONE_WAVE: readonly Wave[] = [(slices: Slices): Slices => slices];

/** A schedule treats each element by itself, so waves change neither where an element goes nor its order of reduction. */
export function wavesOf({ collective, counts, elementBytes, topology }: Problem): readonly Wave[] {
  const longest = longestCount(counts);
  const period = traitsOf(collective).dimensions === 0 ? partCount(longest, elementBytes, topology.length) : longest;
  const fits = topology.length ** 2 * NARROW_BYTES <= CACHE_BYTES;
  const count = Math.ceil((period * elementBytes) / (fits ? NARROW_BYTES : UNPACED_CHUNK_BYTES));
  if (count <= 1) return ONE_WAVE;
  // Even stripes, since a narrow last one costs more for each byte.
  const stripe = STRIPE_ALIGNMENT * Math.ceil(period / count / STRIPE_ALIGNMENT);
  return range(count).map((wave) => (slices) => {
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
