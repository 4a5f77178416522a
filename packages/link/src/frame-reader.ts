// Parses what a WebSocket server sends on a data link, and says where each read must go. Most of a large chunk is read
// straight to its place in device memory. All else goes through the inbox, which all links share.
import { KIB } from '@hccl/base';
import type { LinkMemory } from './context.js';
import {
  emptyHeader,
  type Header,
  HEADER_BYTES,
  MAX_CHUNK_BYTES,
  ProtocolError,
  readCredit,
  readHeader,
} from './frame.js';
import {
  FINAL_FRAGMENT,
  MASKED,
  MAX_PREFIX_BYTES,
  MAX_SHORT_LENGTH,
  MIN_PREFIX_BYTES,
  OPCODE,
  prefixBytesOf,
  readLength,
} from './websocket.js';

export const NO_ADDRESS = -1;

/** Where a chunk goes as it arrives. */
export interface ChunkSink {
  /** The socket may be read straight to here. `NO_ADDRESS` if every piece must go through `write`. */
  readonly address: number;
  /** Takes a piece of the chunk from `from`. Without an address, every piece is of whole elements. */
  write(from: number, offset: number, bytes: number): void;
  end(): void;
}

export interface FrameHandler {
  /** The HTTP response that opens the connection. */
  onResponse(text: string): void;
  /** A whole WebSocket frame: any one until `startChunks`, and after that a ping, a pong or a close. */
  onMessage(opcode: number, payload: Buffer): void;
  /** Undefined discards the chunk. The header is only valid during the call. */
  onHeader(header: Header, bytes: number, credit: number): ChunkSink | undefined;
}

/** Room before each read for the unparsed end of the last one. It also limits the response and the handshake. */
const HEADROOM = 4 * KIB;
/** A shorter rest of a chunk goes through the inbox, so that one read can take the following frames too. */
const MIN_DIRECT_BYTES = 32 * KIB;
/** The first read of a frame is kept short, so that most of a large chunk need not be copied. */
const OPENING_BYTES = 66 * KIB;
const LARGEST_ELEMENT_BYTES = 8;
const END_OF_RESPONSE = '\r\n\r\n';

/** The longest payload of a frame that is not a chunk; -1 for an opcode that no rank sends. */
function limitFor(opcode: number): number {
  if (opcode === OPCODE.binary) return HEADROOM - MAX_PREFIX_BYTES;
  return opcode >= OPCODE.close && opcode <= OPCODE.pong ? MAX_SHORT_LENGTH : -1;
}

export class FrameReader {
  /** Where the chunk that is partly read goes. */
  sink: ChunkSink | undefined = undefined;
  /** Whether the next read goes to the memory of the chunk that is partly read. */
  readsDirectly = false;
  /** The part of the inbox that reads go to, for as long as nobody asks for `nextBuffer`. */
  readonly longRead: Uint8Array;
  private phase: 'response' | 'handshake' | 'chunks' = 'response';
  private readonly header = emptyHeader();
  private readonly inbox: Buffer;
  private readonly view: DataView;
  private readonly openingRead: Uint8Array;
  /** The end of the last read, which was too short to parse. */
  private unparsed: Buffer | undefined;
  /** How many bytes of the current chunk have come, and how many are still to come. */
  private offset = 0;
  private left = 0;

  constructor(
    private readonly memory: Pick<LinkMemory, 'buffer' | 'inbox'>,
    private readonly handler: FrameHandler,
  ) {
    const { address, bytes } = memory.inbox;
    this.inbox = Buffer.from(memory.buffer, address, bytes);
    this.view = new DataView(memory.buffer, address, bytes);
    this.longRead = this.inbox.subarray(HEADROOM);
    this.openingRead = this.longRead.subarray(0, OPENING_BYTES);
  }

  startChunks(): void {
    this.phase = 'chunks';
  }

  /** Discards the rest of the current chunk. A direct read that is already set up still happens. */
  abandon(): void {
    this.sink = undefined;
  }

  /** Where the next read must go. */
  nextBuffer(): Uint8Array {
    const { sink, left } = this;
    const hasAddress = sink !== undefined && sink.address !== NO_ADDRESS;
    this.readsDirectly = hasAddress && left >= MIN_DIRECT_BYTES && this.unparsed === undefined;
    if (this.readsDirectly) return new Uint8Array(this.memory.buffer, sink!.address + this.offset, left);
    return left > 0 ? this.longRead : this.openingRead;
  }

  /** Whether a read of this many bytes would all be from the middle of the current chunk. */
  isWithinChunk(bytes: number): boolean {
    return (this.unparsed?.length ?? 0) + bytes < this.left;
  }

  /** Handles a read into the last `nextBuffer`. */
  consume(bytes: number): void {
    if (this.readsDirectly) {
      this.readsDirectly = false;
      return this.advance(bytes);
    }
    const end = HEADROOM + bytes;
    let at = HEADROOM;
    if (this.unparsed) {
      at -= this.unparsed.length;
      this.inbox.set(this.unparsed, at);
      this.unparsed = undefined;
    }
    while (at < end) {
      let used: number;
      if (this.left > 0) used = this.parsePiece(at, end);
      else used = this.phase === 'response' ? this.parseResponse(at, end) : this.parseFrame(at, end);
      if (used === 0) break;
      at += used;
    }
    if (end - at > HEADROOM) throw new ProtocolError('the handshake is too long');
    if (at < end) this.unparsed = Buffer.from(this.inbox.subarray(at, end));
  }

  // Each of these parses one thing in the inbox, and gives how many bytes that took: 0 if more must come first.

  private parseResponse(at: number, end: number): number {
    const length = this.inbox.subarray(at, end).indexOf(END_OF_RESPONSE);
    if (length < 0) return 0;
    this.phase = 'handshake';
    this.handler.onResponse(this.inbox.toString('latin1', at, at + length));
    return length + END_OF_RESPONSE.length;
  }

  private parseFrame(at: number, end: number): number {
    const { view } = this;
    const available = end - at;
    if (available < MIN_PREFIX_BYTES) return 0;
    const first = view.getUint8(at);
    const second = view.getUint8(at + 1);
    const opcode = first & 0x0f;
    if (first !== (FINAL_FRAGMENT | opcode) || second & MASKED)
      throw new ProtocolError('a frame is fragmented, masked or compressed');
    const prefix = prefixBytesOf(second);
    if (available < prefix) return 0;
    const length = readLength(view, at);
    const start = at + prefix;

    if (opcode === OPCODE.binary && this.phase === 'chunks') {
      if (length < HEADER_BYTES || length > HEADER_BYTES + MAX_CHUNK_BYTES)
        throw new ProtocolError(`a data frame has ${length} bytes`);
      if (available < prefix + HEADER_BYTES) return 0;
      this.beginChunk(start, length - HEADER_BYTES);
      return prefix + HEADER_BYTES;
    }
    if (length > limitFor(opcode)) throw new ProtocolError(`a frame has opcode ${opcode} and ${length} bytes`);
    if (available < prefix + length) return 0;
    this.handler.onMessage(opcode, Buffer.from(this.inbox.subarray(start, start + length)));
    return prefix + length;
  }

  private beginChunk(headerAt: number, bytes: number): void {
    const { view } = this;
    this.offset = 0;
    this.left = bytes;
    this.sink = this.handler.onHeader(readHeader(view, headerAt, this.header), bytes, readCredit(view, headerAt));
    if (bytes === 0) this.advance(0);
  }

  private parsePiece(at: number, end: number): number {
    const { sink } = this;
    let bytes = Math.min(end - at, this.left);
    // A reduction needs whole elements. A plain copy takes anything, so that nothing is left over for a direct read.
    if (bytes < this.left && sink?.address === NO_ADDRESS) bytes -= bytes % LARGEST_ELEMENT_BYTES;
    if (bytes === 0) return 0;
    sink?.write(this.memory.inbox.address + at, this.offset, bytes);
    this.advance(bytes);
    return bytes;
  }

  private advance(bytes: number): void {
    const { sink } = this;
    this.offset += bytes;
    this.left -= bytes;
    if (this.left > 0) return;
    this.sink = undefined;
    sink?.end();
  }
}
