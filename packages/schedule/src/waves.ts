// Sockets on one machine are fastest while their data stays in the processor's caches. So an unpaced round runs in
// waves: each takes one stripe of every part through all the steps, and at most two are under way at once.
import { longestCount, type Problem, traitsOf } from './collectives.js';
import type { Slice, Slices } from './slices.js';
import { partCount } from './team.js';

/** How much of the caches we count on, for all ranks together. */
export const CACHE_BYTES = 8 * 2 ** 20;
/** Large, to save system calls. A stripe is at most one chunk. */
export const UNPACED_CHUNK_BYTES = 2 ** 20;
/** A narrower stripe would cost more in frames than it saves. */
const NARROW_BYTES = 2 ** 19;

/** In elements, so that a stripe of any type ends on a whole cache line. */
const STRIPE_ALIGNMENT = 64;

/** Wave w has elements `w * stripe` to `(w + 1) * stripe` of every `period` elements of a block. */
export class Waves {
  constructor(
    readonly count: number,
    private readonly period: number,
    private readonly stripe: number,
  ) {}

  /** The elements of some slices that are in a wave. */
  pick(wave: number, slices: Slices): Slices {
    const { count, period, stripe } = this;
    if (count === 1) return slices;
    const picked: Slice[] = [];
    for (const { block, start, end } of slices) {
      for (let part = start - (start % period); part < end; part += period) {
        const from = Math.max(start, part + wave * stripe);
        const to = Math.min(end, part + Math.min(period, (wave + 1) * stripe));
        if (from < to) picked.push({ block, start: from, end: to });
      }
    }
    return picked;
  }

  /** The same for whole blocks, which have these counts. */
  pickOfBlocks(wave: number, counts: readonly number[]): Slices {
    return this.pick(
      wave,
      counts.flatMap((end, block) => (end > 0 ? { block, start: 0, end } : [])),
    );
  }
}

export const ONE_WAVE = new Waves(1, Infinity, Infinity);

/** A schedule treats each element by itself, so waves change neither where an element goes nor its order of reduction. */
export function wavesOf({ collective, counts, elementBytes, topology }: Problem): Waves {
  const longest = longestCount(counts);
  const period = traitsOf(collective).dimensions === 0 ? partCount(longest, elementBytes, topology.length) : longest;
  const fits = topology.length ** 2 * NARROW_BYTES <= CACHE_BYTES;
  const count = Math.ceil((period * elementBytes) / (fits ? NARROW_BYTES : UNPACED_CHUNK_BYTES));
  if (count <= 1) return ONE_WAVE;
  // Even stripes, since a narrow last one costs more for each byte.
  return new Waves(count, period, STRIPE_ALIGNMENT * Math.ceil(period / count / STRIPE_ALIGNMENT));
}
