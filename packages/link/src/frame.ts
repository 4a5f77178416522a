// A data frame is one binary WebSocket message: this header, little-endian, and then the chunk.

export const HEADER_BYTES = 40;
export const MOST_CHUNK_BYTES = 2 ** 20;

/** Sender to receiver: a chunk that was granted, a chunk sent on the eager allowance, a request for a grant. */
export const DATA = 1;
export const EAGER = 2;
export const ASK = 3;
/** Receiver to sender: a round is posted (unasked, or in reply), and allowance given back. */
export const GRANT = 4;
export const GRANT_ASKED = 5;
export const REFUND = 6;

export interface Header {
  kind: number;
  /** Of the call's signature. Signed, so that V8 always holds it as an integer. */
  digest: number;
  round: number;
  /** Which of the round's chunks between these two ranks. In a refund, the amount. */
  ordinal: number;
  channel: number;
  /** The call's number in its channel. */
  seq: number;
  /** On the sender's clock: when the chunk left its port or, in a grant, when the round was posted. */
  stamp: number;
}

/** Keeps a header that was only lent. */
export class HeaderCopy implements Header {
  readonly kind: number;
  readonly digest: number;
  readonly round: number;
  readonly ordinal: number;
  readonly channel: number;
  readonly seq: number;
  readonly stamp: number;

  constructor(header: Header) {
    this.kind = header.kind;
    this.digest = header.digest;
    this.round = header.round;
    this.ordinal = header.ordinal;
    this.channel = header.channel;
    this.seq = header.seq;
    this.stamp = header.stamp;
  }
}

export const isCredit = ({ kind }: Header): boolean => kind >= GRANT && kind <= REFUND;

export const emptyHeader = (): Header => ({ kind: 0, digest: 0, round: 0, ordinal: 0, channel: 0, seq: 0, stamp: 0 });

/** `refund` is allowance given back for the link that runs the other way. It has 24 bits. */
export function writeHeader(view: DataView, at: number, header: Header, refund: number = 0): void {
  view.setUint32(at, header.kind | (refund << 8), true);
  view.setInt32(at + 4, header.digest, true);
  view.setUint32(at + 8, header.round, true);
  view.setUint32(at + 12, header.ordinal, true);
  view.setFloat64(at + 16, header.channel, true);
  view.setFloat64(at + 24, header.seq, true);
  view.setFloat64(at + 32, header.stamp, true);
}

export function readHeader(view: DataView, at: number, header: Header): Header {
  header.kind = view.getUint8(at);
  header.digest = view.getInt32(at + 4, true);
  header.round = view.getUint32(at + 8, true);
  header.ordinal = view.getUint32(at + 12, true);
  header.channel = view.getFloat64(at + 16, true);
  header.seq = view.getFloat64(at + 24, true);
  header.stamp = view.getFloat64(at + 32, true);
  return header;
}

export const readRefund = (view: DataView, at: number): number => view.getUint32(at, true) >>> 8;

/** Bytes on a link that no rank would send. */
export class ProtocolError extends Error {}

/** What links need of the device thread. */
export interface LinkHost {
  memory: WebAssembly.Memory;
  buffer: ArrayBufferLike;
  /** The address of three spare words, for the arguments of a read. */
  ioWords: number;
  /** Where all links read to, one at a time. */
  inbox: { address: number; bytes: number };
  copy(to: number, from: number, bytes: number): void;
  /** Space that is free between events, and not the inbox. */
  spare: { address: number; bytes: number };
  allocate(bytes: number): number;
  /** Undefined if the device is full, or nearly. */
  tryAllocate(bytes: number): number | undefined;
  free(address: number, bytes: number): void;
  /** Asks for a call of `flush` before the thread next sleeps. */
  flushSoon(link: { flush(): void }): void;
  /** Ends the handling of an event. */
  turn(): void;
}
