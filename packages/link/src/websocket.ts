// The parts of WebSocket framing (RFC 6455, section 5) that data links do themselves. `ws` can neither read into a
// buffer of ours nor batch writes, and its copies cost a third of a large all-reduce.
import { createHash, randomInt } from 'node:crypto';

export const OPCODE = { binary: 2, close: 8, ping: 9, pong: 10 } as const;
export const NORMAL_CLOSURE = 1000;

/** In a frame's first byte, beside the opcode. */
export const FINAL_FRAGMENT = 0x80;
/** In its second byte, beside the length. */
export const MASKED = 0x80;
/** A length up to this fits in the second byte. */
export const MAX_SHORT_LENGTH = 125;
/** In place of such a length: the length follows, in 16 or 64 bits. */
const LENGTH_16 = 126;
const LENGTH_64 = 127;

export const MIN_PREFIX_BYTES = 2;
export const MAX_PREFIX_BYTES = 10;
const PREFIX_16_BYTES = 4;
const MASK_BYTES = 4;

const ACCEPT_SUFFIX = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';

/** Writes what comes before the payload of a final frame, without a mask. Gives how many bytes that took. */
export function writePrefix(view: DataView, at: number, opcode: number, length: number): number {
  view.setUint8(at, FINAL_FRAGMENT | opcode);
  if (length <= MAX_SHORT_LENGTH) {
    view.setUint8(at + 1, length);
    return MIN_PREFIX_BYTES;
  }
  if (length < 2 ** 16) {
    view.setUint8(at + 1, LENGTH_16);
    view.setUint16(at + 2, length);
    return PREFIX_16_BYTES;
  }
  view.setUint8(at + 1, LENGTH_64);
  view.setUint32(at + 2, 0);
  view.setUint32(at + 6, length);
  return MAX_PREFIX_BYTES;
}

/** The size of an unmasked frame's prefix, from its second byte. */
export function prefixBytesOf(second: number): number {
  if (second <= MAX_SHORT_LENGTH) return MIN_PREFIX_BYTES;
  return second === LENGTH_16 ? PREFIX_16_BYTES : MAX_PREFIX_BYTES;
}

/** The length of the payload of the unmasked frame at `at`. Infinity stands for 4 GiB or more. */
export function readLength(view: DataView, at: number): number {
  const second = view.getUint8(at + 1);
  if (second <= MAX_SHORT_LENGTH) return second;
  if (second === LENGTH_16) return view.getUint16(at + 2);
  return view.getUint32(at + 2) === 0 ? view.getUint32(at + 6) : Infinity;
}

/** A whole frame as a client must send it. */
export function maskedFrame(opcode: number, payload: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(MAX_PREFIX_BYTES + MASK_BYTES + payload.length);
  const maskAt = writePrefix(new DataView(frame.buffer, frame.byteOffset), 0, opcode, payload.length);
  const start = maskAt + MASK_BYTES;
  frame[1] |= MASKED;
  frame.writeUInt32LE(randomInt(2 ** 32), maskAt);
  for (let i = 0; i < payload.length; i++) frame[start + i] = payload[i] ^ frame[maskAt + (i % MASK_BYTES)];
  return frame.subarray(0, start + payload.length);
}

export const upgradeRequest = (host: string, key: string): string =>
  `GET / HTTP/1.1\r\nHost: ${host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n` +
  `Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ${key}\r\n\r\n`;

export function acceptsUpgrade(response: string, key: string): boolean {
  const expected = createHash('sha1')
    .update(key + ACCEPT_SUFFIX)
    .digest('base64');
  return response.startsWith('HTTP/1.1 101') && /^sec-websocket-accept:\s*(\S+)/im.exec(response)?.[1] === expected;
}
