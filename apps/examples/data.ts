/** A matrix of made-up numbers in [-1, 1]. Every rank can make any part of it, so the examples need no files. */
export const entry = (seed: number, row: number, column: number): number =>
  Math.sin(seed * 1.7 + row * 12.9898 + column * (row + 7.233));

export function matrix(
  seed: number,
  rows: number,
  columns: number,
  firstRow: number = 0,
  firstColumn: number = 0,
): Float64Array {
  return Float64Array.from({ length: rows * columns }, (_, i) =>
    entry(seed, firstRow + Math.floor(i / columns), firstColumn + (i % columns)),
  );
}

/** `a` has rows of `inner` numbers, and `b` has `inner` rows. */
export function multiply(a: Float64Array, b: Float64Array, inner: number): Float64Array {
  const columns = b.length / inner;
  return Float64Array.from({ length: (a.length / inner) * columns }, (_, i) => {
    let sum = 0;
    for (let k = 0; k < inner; k++) sum += a[Math.floor(i / columns) * inner + k] * b[k * columns + (i % columns)];
    return sum;
  });
}

/** One number that depends on every element and on its place. */
export const checksum = (values: Float64Array): number =>
  values.reduce((sum, value, i) => sum + value * Math.cos(i), 0);
