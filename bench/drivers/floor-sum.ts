// The floor's reduction, in AssemblyScript. Its arguments are addresses and a length, in bytes.
export function add(sums: usize, terms: usize, bytes: usize): void {
  let at: usize = 0;
  for (; at + 16 <= bytes; at += 16) v128.store(sums + at, f32x4.add(v128.load(sums + at), v128.load(terms + at)));
  for (; at < bytes; at += 4) store<f32>(sums + at, load<f32>(sums + at) + load<f32>(terms + at));
}
