// The receiver's half of flow control, for one channel of one link. It matches frames to posted receives.
import { IdMap, ignore } from '@hccl/base';
import { costOf, EAGER_LIMIT } from '@hccl/fabric';
import type { LinkMemory } from './context.js';
import { CREDIT_BATCH, type Envelope, headerFor, INITIAL_CREDIT } from './flow-control.js';
import type { ChunkSink } from './frame-reader.js';
import { CREDIT, CTS, CTS_REPLY, DATA, EAGER, emptyHeader, type Header, ProtocolError, RTS } from './frame.js';
import { UnexpectedChunk } from './unexpected-chunk.js';

/** A message that its receiver is ready for. */
export interface PostedReceive {
  readonly envelope: Envelope;
  readonly cost: number;
  readonly postedAt: number;
  /** A chunk has begun to arrive. False if the message has no such chunk. */
  announce(header: Header, bytes: number): boolean;
  /** Where an announced chunk goes. Undefined if it cannot be applied yet. */
  sinkFor(ordinal: number): ChunkSink | undefined;
  /** Takes over an announced chunk that had to be stored, and must release it. */
  adopt(chunk: UnexpectedChunk): void;
}

export class Inflow {
  /** By call. A call has one round posted at a time. */
  private readonly posted = new IdMap<PostedReceive>();
  /** Chunks and requests to send that came before their receive was posted, by call. */
  private readonly unexpected = new IdMap<UnexpectedChunk[]>();
  /** Credit that the sender has spent and not been given back, and the part of that which is due to it. */
  private spent = 0;
  private owed = 0;
  private isClosed = false;

  constructor(
    private readonly memory: LinkMemory,
    private readonly channel: number,
    private readonly sendFeedback: (header: Header) => void,
    private readonly onUnexpected: (seq: number) => void = ignore,
  ) {}

  post(receive: PostedReceive): void {
    const { envelope } = receive;
    this.posted.add(envelope.seq, receive);
    if (receive.cost > EAGER_LIMIT) this.sendFeedback(headerFor(CTS, envelope, receive.postedAt));
    if (this.unexpected.size > 0) this.unexpected.take(envelope.seq)?.forEach(this.match);
  }

  /** For a call with no receive posted yet: its place in the order of arrival, or undefined if nothing has come. */
  arrivalOf(seq: number): number | undefined {
    return this.unexpected.get(seq)?.[0].serial;
  }

  withdraw(receive: PostedReceive): void {
    const { seq } = receive.envelope;
    if (this.posted.get(seq) === receive) this.posted.take(seq);
  }

  /** From now on, frames are discarded. */
  close(): void {
    this.isClosed = true;
    for (const [seq] of this.unexpected.entries()) for (const chunk of this.unexpected.take(seq)!) chunk.release();
  }

  /** A frame's header has been read. Gives where its chunk goes, or undefined to discard it. */
  onHeader(header: Header, bytes: number): ChunkSink | undefined {
    const { kind, seq } = header;
    if (kind !== EAGER && kind !== DATA && (kind !== RTS || bytes > 0))
      throw new ProtocolError(`a frame is of kind ${kind}`);
    if (!Number.isSafeInteger(seq) || seq < 0) throw new ProtocolError(`a frame is of call ${seq}`);
    if (this.isClosed) return undefined;
    if (kind === EAGER) this.spent += costOf(bytes, 1);
    if (this.spent > INITIAL_CREDIT) throw new ProtocolError('it sent more than its credit');
    const receive = this.receiveFor(header);
    if (!receive && kind === DATA) throw new ProtocolError('it sent a chunk that was not cleared');
    if (!receive) return new UnexpectedChunk(this.memory, header, bytes, this.match);
    if (!this.accept(receive, header, bytes)) return undefined;
    return receive.sinkFor(header.ordinal) ?? this.storeFor(receive, header, bytes);
  }

  /** Gives the credit that the sender is owed. The caller must see that it gets there. */
  takeCredit(): number {
    const { owed } = this;
    this.spent -= owed;
    this.owed = 0;
    return owed;
  }

  private storeFor(receive: PostedReceive, header: Header, bytes: number): UnexpectedChunk {
    return new UnexpectedChunk(this.memory, header, bytes, (chunk) => {
      if (this.isClosed) chunk.release();
      else receive.adopt(chunk);
    });
  }

  /** Hands a whole chunk to its receive, or keeps it until there is one. */
  private readonly match = (chunk: UnexpectedChunk): void => {
    if (this.isClosed) return chunk.release();
    const receive = this.receiveFor(chunk);
    if (!receive) this.keep(chunk);
    else if (this.accept(receive, chunk, chunk.bytes)) receive.adopt(chunk);
    else chunk.release();
  };

  private keep(chunk: UnexpectedChunk): void {
    const others = this.unexpected.get(chunk.seq);
    if (others) return void others.push(chunk);
    this.unexpected.add(chunk.seq, [chunk]);
    this.onUnexpected(chunk.seq);
  }

  /** A frame of a later round must wait. A frame of another call matches at once, so that the mismatch is seen. */
  private receiveFor({ seq, round, digest }: Header): PostedReceive | undefined {
    const receive = this.posted.get(seq);
    if (!receive) return undefined;
    return receive.envelope.round === round || receive.envelope.digest !== digest ? receive : undefined;
  }

  /** Whether the frame is a chunk for this receive. Any other frame has been dealt with. */
  private accept(receive: PostedReceive, header: Header, bytes: number): boolean {
    const { envelope } = receive;
    if (header.digest !== envelope.digest) {
      envelope.owner.onMismatch();
      return false;
    }
    if (header.kind === RTS) {
      // A large message was cleared when its receive was posted.
      if (receive.cost <= EAGER_LIMIT) this.sendFeedback(headerFor(CTS_REPLY, envelope, receive.postedAt));
      return false;
    }
    if (!receive.announce(header, bytes)) return false;
    if (header.kind === EAGER) this.owed += costOf(bytes, 1);
    if (this.owed >= CREDIT_BATCH)
      this.sendFeedback({ ...emptyHeader(), kind: CREDIT, ordinal: this.takeCredit(), channel: this.channel });
    return true;
  }
}
