// Quick digests, by which ranks compare what they have and name what they share.
function fnv(text: string, seed: number): number {
  let hash = seed;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    hash ^= hash >>> 15;
  }
  return hash >>> 0;
}

/** A 32-bit digest. It catches accidents, not attacks. */
export const hash32 = (text: string): number => fnv(text, 0x811c9dc5);

/** A 52-bit digest, for identifiers that ranks derive without talking. */
export const hash52 = (text: string): number => (fnv(text, 0x9e3779b9) >>> 12) * 2 ** 32 + hash32(text);

export const fingerprint = (value: unknown): string => hash52(JSON.stringify(value)).toString(16).padStart(13, '0');

/** Adds a whole number to a running 32-bit digest. */
export const mixed = (hash: number, value: number): number => (Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) + value) | 0;
