// Turns a plan that sums into one that averages. Each wave is divided as it ends, while it is still in the caches.
import type { Place, Plan } from './plan.js';
import { type Blocks, wrapped } from './wrapping.js';

/** With a `scale` above 1, the sums are of a copy of the input that has been divided by it, so that none overflows. */
export function averaged(sums: Plan, { inputs, outputs, elementBytes }: Blocks, terms: number, scale: number): Plan {
  return wrapped(sums, (plan) => {
    const copies = scale === 1 ? [] : inputs.map((count) => plan.scratch(count * elementBytes));
    const moved = (place: Place): Place => {
      const copy = copies.at(place.region - 1);
      return place.region > 0 && copy ? { region: copy.region, offset: copy.offset + place.offset } : place;
    };
    const divide = (wave: number, counts: readonly number[], firstRegion: number, divisor: number): void => {
      if (divisor === 1) return;
      for (const { block, start, end } of plan.waves.pickOfBlocks(wave, counts)) {
        const from = { region: firstRegion + block, offset: start * elementBytes };
        plan.addDivision((end - start) * elementBytes, from, moved(from), divisor);
      }
    };
    return {
      before: (wave) => divide(wave, inputs, 1, scale),
      after: (wave) => divide(wave, outputs, 1 + inputs.length, terms / scale),
      moved,
    };
  });
}
