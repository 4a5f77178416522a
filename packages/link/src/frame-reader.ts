// Reads what a WebSocket server sends (RFC 6455, unmasked and unfragmented) straight into device memory.
// `ws` cannot read into a buffer of ours, and its copies cost a third of a large all-reduce.
import {
  emptyHeader,
  type Header,
  HEADER_BYTES,
  type LinkHost,
  MOST_CHUNK_BYTES,
  ProtocolError,
  readHeader,
  readRefund,
} from './frame.js';

export const [BINARY, CLOSE, PING, PONG] = [2, 8, 9, 10];

/** Where a chunk goes as it arrives. */
export interface Landing {
  /** The socket may be read straight to here. -1 if every piece must go through `piece`. */
  readonly address: number;
  /** Takes some of the chunk from the inbox. Without an address, all pieces but the last are a multiple of 8 bytes. */
  piece(from: number, offset: number, bytes: number): void;
  end(): void;
}

export interface FrameSink {
  /** The HTTP response, and then whole messages until `startChunks`. Control frames always come whole. */
  response(text: string): void;
  message(opcode: number, payload: Buffer): void;
  /** Undefined discards the chunk. The header is only valid during the call. */
  chunk(header: Header, bytes: number, refund: number): Landing | undefined;
}

/** Room before each read for the unparsed end of the last one. It also limits the response and the handshake. */
const HEADROOM = 4096;
/** A shorter rest of a chunk goes through the inbox, so that one read can take the following frames too. */
const LEAST_DIRECT_BYTES = 32 * 1024;
/** The first read of a frame is kept short, so that most of a large chunk need not be copied. */
const OPENING_BYTES = 66 * 1024;

/** It stays an integer to V8 where it can. A double would spread to every count of bytes, and undo compiled code. */
function longLength(view: DataView, at: number): number {
  const high = view.getUint32(at);
  return high === 0 ? view.getUint32(at + 4) : high * 2 ** 32 + view.getUint32(at + 4);
}

export class FrameReader {
  private phase: 'response' | 'handshake' | 'chunks' = 'response';
  private readonly header = emptyHeader();
  private readonly view: DataView;
  private readonly area: Buffer;
  private readonly whole: Uint8Array;
  private readonly opening: Uint8Array;
  private carry: Buffer | undefined;
  private landing: Landing | undefined;
  private offset = 0;
  /** Bytes of the current chunk still to come. */
  private left = 0;
  private direct = false;

  constructor(
    private readonly host: Pick<LinkHost, 'buffer' | 'inbox'>,
    private readonly sink: FrameSink,
  ) {
    const { address, bytes } = host.inbox;
    this.area = Buffer.from(host.buffer, address, bytes);
    this.view = new DataView(host.buffer, address, bytes);
    this.whole = this.area.subarray(HEADROOM);
    this.opening = this.whole.subarray(0, OPENING_BYTES);
  }

  startChunks(): void {
    this.phase = 'chunks';
  }

  /** The chunk that is partly read, if any. */
  get current(): Landing | undefined {
    return this.landing;
  }

  /** Whether the next read will write to `current`'s own memory. */
  get readsDirectly(): boolean {
    return this.direct;
  }

  /** Discards the rest of the current chunk. A direct read that is already set up still happens. */
  abandon(): void {
    this.landing = undefined;
  }

  /** Where the next read must go. */
  nextBuffer(): Uint8Array {
    const { landing, left } = this;
    this.direct =
      landing !== undefined && landing.address >= 0 && left >= LEAST_DIRECT_BYTES && this.carry === undefined;
    if (this.direct) return new Uint8Array(this.host.buffer, landing!.address + this.offset, left);
    return left > 0 ? this.whole : this.opening;
  }

  /** Where a read may go that comes before the socket's own. There is no such place while that one is direct. */
  get spareBuffer(): Uint8Array | undefined {
    return this.direct ? undefined : this.whole;
  }

  /** Whether a read of this many bytes would all be from the middle of the current chunk. */
  isWithinChunk(bytes: number): boolean {
    return (this.carry?.length ?? 0) + bytes < this.left;
  }

  /** Handles a read into the last `nextBuffer`, or into `spareBuffer`. */
  consume(bytes: number): void {
    if (this.direct) {
      this.direct = false;
      return this.advance(bytes);
    }
    const end = HEADROOM + bytes;
    let at = HEADROOM;
    if (this.carry) this.area.set(this.carry, (at -= this.carry.length));
    this.carry = undefined;
    while (at < end) {
      const used =
        this.left > 0
          ? this.readPiece(at, end)
          : this.phase === 'response'
            ? this.readResponse(at, end)
            : this.readFrame(at, end);
      if (used === 0) break;
      at += used;
    }
    if (end - at > HEADROOM) throw new ProtocolError('the handshake is too long');
    if (at < end) this.carry = Buffer.from(this.area.subarray(at, end));
  }

  private readResponse(at: number, end: number): number {
    const length = this.area.subarray(at, end).indexOf('\r\n\r\n');
    if (length < 0) return 0;
    this.phase = 'handshake';
    this.sink.response(this.area.toString('latin1', at, at + length));
    return length + 4;
  }

  private readFrame(at: number, end: number): number {
    const { view } = this;
    if (end - at < 2) return 0;
    const first = view.getUint8(at);
    const second = view.getUint8(at + 1);
    if (first >> 4 !== 8 || second > 127) throw new ProtocolError('a frame is fragmented, masked or compressed');
    const opcode = first & 15;
    const prefix = second < 126 ? 2 : second === 126 ? 4 : 10;
    if (end - at < prefix) return 0;
    const length = prefix === 2 ? second : prefix === 4 ? view.getUint16(at + 2) : longLength(view, at + 2);
    if (opcode !== BINARY || this.phase !== 'chunks') {
      const limit = opcode === BINARY ? HEADROOM - prefix : opcode >= CLOSE && opcode <= PONG ? 125 : -1;
      if (length > limit) throw new ProtocolError(`a frame has opcode ${opcode} and ${length} bytes`);
      if (end - at < prefix + length) return 0;
      this.sink.message(opcode, Buffer.from(this.area.subarray(at + prefix, at + prefix + length)));
      return prefix + length;
    }
    if (length < HEADER_BYTES || length > HEADER_BYTES + MOST_CHUNK_BYTES)
      throw new ProtocolError(`a data frame has ${length} bytes`);
    if (end - at < prefix + HEADER_BYTES) return 0;
    this.offset = 0;
    this.left = length - HEADER_BYTES;
    this.landing = this.sink.chunk(
      readHeader(view, at + prefix, this.header),
      this.left,
      readRefund(view, at + prefix),
    );
    if (this.left === 0) this.advance(0);
    return prefix + HEADER_BYTES;
  }

  private readPiece(at: number, end: number): number {
    const { landing } = this;
    // A reduction needs whole elements. A plain copy takes anything, so that nothing is carried into a direct read.
    const bytes = end - at >= this.left ? this.left : landing?.address === -1 ? (end - at) & ~7 : end - at;
    if (bytes === 0) return 0;
    landing?.piece(this.host.inbox.address + at, this.offset, bytes);
    this.advance(bytes);
    return bytes;
  }

  private advance(bytes: number): void {
    const { landing } = this;
    this.offset += bytes;
    this.left -= bytes;
    if (this.left > 0) return;
    this.landing = undefined;
    landing?.end();
  }
}
