// The data of a checked call. Element i of rank r's input is i % PERIOD + r, so an output is a few runs of that pattern.
export const PERIOD = 251;

/** Element i of a run is `terms * ((from + i) % PERIOD) + offset`. */
export type Run = [length: number, from: number, terms: number, offset: number];

export const copyOf = (rank: number, length: number, from = 0): Run => [length, from, 1, rank];

/** The sum over ranks 0 to `ranks - 1`. */
export const sumOf = (ranks: number, length: number, from = 0): Run => [length, from, ranks, (ranks * (ranks - 1)) / 2];

export function fillPattern(array: Float32Array, rank: number): Float32Array {
  for (let i = 0; i < array.length; i++) array[i] = (i % PERIOD) + rank;
  return array;
}

export function countWrong(output: ArrayLike<number>, runs: Run[]): number {
  let [at, wrong] = [0, 0];
  for (const [length, from, terms, offset] of runs)
    for (let i = 0; i < length; i++) if (output[at++] !== terms * ((from + i) % PERIOD) + offset) wrong++;
  return wrong;
}
