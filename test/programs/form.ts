// What the ranks and the oracle must read alike in a program. A place is `{ arena, at, bytes }`.
import { createHash } from 'node:crypto';

export const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  fp16: Uint16Array,
  bf16: Uint16Array,
  fp32: Float32Array,
  fp64: Float64Array,
};

export const overlap = (a, b) => a.arena === b.arena && a.at < b.at + b.bytes && b.at < a.at + a.bytes;

export function viewOf(arenas, { arena, at, bytes }, dtype = 'uint8') {
  const { buffer, byteOffset } = arenas[arena];
  return new ARRAYS[dtype](buffer, byteOffset + at, bytes / ARRAYS[dtype].BYTES_PER_ELEMENT);
}

/** Gives the digest of each arena, and then fills them afresh, since reductions make data ever more alike. */
export function digestAndRefill(arenas, rank) {
  return arenas.map((arena, index) => {
    const digest = createHash('sha1').update(arena).digest('hex');
    const words = new Int32Array(arena.buffer, arena.byteOffset, arena.length / 4);
    for (let i = 0, salt = 1 + rank * arenas.length + index; i < words.length; i++) {
      const mixed = Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(salt, 0x85ebca6b);
      words[i] = Math.imul(mixed ^ (mixed >>> 15), 0x2c1b3c6d);
    }
    return digest;
  });
}

/** The object that one member has for another. */
export const objectOf = (from, to, length) => ({ from, to, text: String(from).repeat(length) });

export const digestOf = (values) => createHash('sha1').update(JSON.stringify(values)).digest('hex');

/** The kernel of every program. It commutes with no other step. */
export function stir(_, bytes, amount) {
  for (let i = 0; i < bytes.length; i++) bytes[i] = 3 * bytes[i] + amount + i;
}

/** Splits each transfer into a send and a later receive. Receives keep the order of their sends, by which they match. */
export function withHalves(steps) {
  const slots = steps.map(() => []);
  const lastReceive = new Map();
  steps.forEach((step, index) => {
    if (step.type !== 'transfer') return slots[index].push(step);
    const channel = `${step.comm} ${step.from} ${step.to} ${step.tag}`;
    lastReceive.set(channel, Math.max(lastReceive.get(channel) ?? 0, Math.min(index + step.lag, steps.length - 1)));
    slots[index].push({ ...step, type: 'send', channel });
    slots[lastReceive.get(channel)].push({ ...step, type: 'recv', channel });
  });
  return slots.flat();
}

/** What a program writes over the bytes that a failure has left undefined. */
export const REFILL = 77;
