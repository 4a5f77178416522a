// Slices, by which a schedule names data without saying where it lies.
/**
 * Elements `start` to `end` of one block of a collective's data. A slice has the same name on every rank,
 * wherever each keeps it. Reductions and broadcasts have one block, gathers and scatters one for each rank,
 * and all-to-alls one for each pair.
 */
export interface Slice {
  readonly block: number;
  readonly start: number;
  readonly end: number;
}

export type Slices = readonly Slice[];

export function countOf(slices: Slices): number {
  let count = 0;
  for (const slice of slices) count += slice.end - slice.start;
  return count;
}

/** Elements `from` to `to` of the slices laid end to end. */
export function window(slices: Slices, from: number, to: number): Slices {
  const inside: Slice[] = [];
  let offset = 0;
  for (const { block, start, end } of slices) {
    const first = start + Math.max(0, from - offset);
    const last = Math.min(end, start + to - offset);
    if (first < last) inside.push({ block, start: first, end: last });
    offset += end - start;
  }
  return inside;
}

/** Drops empty slices and joins neighbours, so that they travel in as few chunks as possible. */
export function tidy(slices: Slices): Slices {
  if (slices.length === 1) return slices[0].end > slices[0].start ? slices : [];
  const joined: { block: number; start: number; end: number }[] = [];
  let last: (typeof joined)[number] | undefined;
  for (const { block, start, end } of slices) {
    if (end === start) continue;
    if (last?.block === block && last.end === start) last.end = end;
    else joined.push((last = { block, start, end }));
  }
  return joined;
}

/** The slices `pick(0)` to `pick(count - 1)`, together. */
export function several(count: number, pick: (i: number) => Slices): Slices {
  const all: Slice[] = [];
  for (let i = 0; i < count; i++) for (const slice of pick(i)) all.push(slice);
  return all;
}

/** As `flatMap`, which is several times slower. */
export const ofEach = (members: readonly number[], pick: (member: number) => Slices): Slices =>
  several(members.length, (i) => pick(members[i]));

export const nameSlice = ({ block, start, end }: Slice): string => `slice [${start}, ${end}) of block ${block}`;
