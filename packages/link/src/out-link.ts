// The data link from this rank to one peer, which dials it. `ws` does the upgrade and reads what comes back. Frames are
// written to the connection under it, so that several small ones share a system call and a large one is never copied.
import type { WebSocket } from 'ws';
import { getOrInsert, KIB, messageOf } from '@hccl/base';
import type { LinkContext } from './context.js';
import { DialError } from './dial-error.js';
import {
  emptyHeader,
  type Header,
  HEADER_BYTES,
  HeaderCopy,
  isFeedback,
  readHeader,
  RENUMBERED,
  writeHeader,
} from './frame.js';
import type { Upgraded } from './listener.js';
import { Outflow } from './outflow.js';
import { type Connection, writeTo } from './transport/transport.js';
import { MAX_PREFIX_BYTES, NORMAL_CLOSURE, OPCODE, writePrefix } from './websocket.js';

/** A frame to send. Its payload in device memory must stay as it is until `onWritten`. */
export interface OutgoingFrame extends Header {
  readonly address: number;
  readonly bytes: number;
  /** Says whether the frame's call has failed, so that the frame need not go. */
  readonly envelope: { readonly isCancelled: boolean };
  /** For the link's queue. */
  next: OutgoingFrame | undefined;
  onWritten(): void;
}

class HeaderFrame extends HeaderCopy implements OutgoingFrame {
  readonly address = 0;
  readonly bytes = 0;
  readonly envelope = { isCancelled: false };
  next: OutgoingFrame | undefined = undefined;

  onWritten(): void {}
}

/** What an `OutLink` needs to know of the rank at its other end. */
export interface Receiver {
  /** As `Sender.isClosed`. */
  isClosed(channel: number): boolean;
  /** Gives the credit that the peer is owed on the link that runs the other way. */
  takeCredit(channel: number): number;
  onLost(error: Error): void;
}

/** Where the frames of one write are put together. */
interface Outbox {
  address: number;
  bytes: Uint8Array;
  view: DataView;
}

const OUTBOX_BYTES = 96 * KIB;
/** A smaller payload is copied beside its header, which costs less than a gathering write. */
const MIN_UNCOPIED_BYTES = 65 * KIB;
/** A frame this large carries credit back, which saves a frame for that. Small traffic seldom needs any. */
const MIN_CREDITING_BYTES = 16 * KIB;

export class OutLink {
  state: 'waiting' | 'open' | 'closed' = 'waiting';
  openedAt = 0;
  /** Drops everything from now on, as a cut cable would. */
  isMuted = false;
  private ws: WebSocket | undefined;
  private connection!: Connection;
  private outbox!: Outbox;
  /** Whether the connection holds part of a write, and the frame whose payload it is then still reading. */
  private isBlocked = false;
  private uncopied: OutgoingFrame | undefined;
  private awaitsFlush = false;
  /** The ends of the list of frames that wait. */
  private first: OutgoingFrame | undefined = undefined;
  private last: OutgoingFrame | undefined = undefined;
  /** The frames of the write that is under way. They count as written only after it, or a call could end too soon. */
  private writing: OutgoingFrame | undefined = undefined;
  private readonly flows = new Map<number, Outflow>();
  private readonly onOpen: (() => void)[] = [];

  constructor(
    private readonly context: LinkContext,
    private readonly receiver: Receiver,
  ) {}

  /** Whether frames are waiting for the peer to read. */
  get isCongested(): boolean {
    return this.isBlocked || this.first !== undefined;
  }

  /** Whether the connection may still read the payload of one of these frames. */
  isReading(frames: readonly OutgoingFrame[]): boolean {
    return this.uncopied !== undefined && frames.includes(this.uncopied);
  }

  flow(channel: number): Outflow {
    return getOrInsert(this.flows, channel, () => new Outflow((header) => this.send(new HeaderFrame(header))));
  }

  closeFlow(channel: number): void {
    this.flows.delete(channel);
  }

  addCredit(channel: number, amount: number): void {
    this.flows.get(channel)?.addCredit(amount);
  }

  /** The header need only be valid during the call. */
  onFeedback(header: Header): void {
    // The stamp is only as good as the peer's idea of our clock, and the receive has certainly been posted by now.
    header.stamp = Math.min(header.stamp, this.context.clock.now());
    if (!this.receiver.isClosed(header.channel)) this.flow(header.channel).onFeedback(header);
  }

  whenOpen(action: () => void): void {
    this.onOpen.push(action);
  }

  /** Takes a connection from the peer. It may dial again until one of them is open. */
  attach({ ws, connection }: Upgraded): void {
    this.ws?.removeAllListeners('close').terminate();
    this.ws = ws;
    this.connection = connection;
    ws.on('message', (message: Buffer) => this.onMessage(message));
    ws.once('close', (code) => {
      if (this.state !== 'open') return;
      this.destroy();
      if (code !== NORMAL_CLOSURE) this.receiver.onLost(new Error('the connection closed'));
      this.context.loop.turn();
    });
  }

  send(frame: OutgoingFrame): void {
    if (this.state === 'closed') return;
    if (this.first) this.last!.next = frame;
    else this.first = frame;
    this.last = frame;
    this.flushSoon();
  }

  sendRenumbered(channel: number, seq: number, hasAgreed: boolean): void {
    this.send(new HeaderFrame({ ...emptyHeader(), kind: RENUMBERED, channel, seq, ordinal: Number(hasAgreed) }));
  }

  /** Sends feedback for the link that runs the other way, unless it would wait behind data. */
  trySend(header: Header): boolean {
    if (this.state !== 'open' || this.isCongested) return false;
    this.send(new HeaderFrame(header));
    return true;
  }

  /** Makes one write. More follow in later flushes, so that links take turns. */
  flush(): void {
    this.awaitsFlush = false;
    if (this.state !== 'open' || this.isBlocked || this.isMuted || this.ws!.readyState !== this.ws!.OPEN) return;
    const { outbox, first } = this;
    const { memory, transport } = this.context;
    let length = 0;
    let last: OutgoingFrame | undefined;
    let large: OutgoingFrame | undefined;
    for (let frame = first; frame && !large; frame = frame.next) {
      const { bytes } = frame;
      const copiedBytes = bytes < MIN_UNCOPIED_BYTES ? bytes : 0;
      if (length + MAX_PREFIX_BYTES + HEADER_BYTES + copiedBytes > OUTBOX_BYTES) break;
      last = frame;
      if (frame.envelope.isCancelled) continue;
      length += writePrefix(outbox.view, length, OPCODE.binary, HEADER_BYTES + bytes);
      writeHeader(
        outbox.view,
        length,
        frame,
        bytes < MIN_CREDITING_BYTES ? 0 : this.receiver.takeCredit(frame.channel),
      );
      length += HEADER_BYTES;
      if (copiedBytes < bytes) large = frame;
      else if (bytes > 0) memory.copy(outbox.address + length, frame.address, bytes);
      length += copiedBytes;
    }
    if (!last) return;
    this.writing = first;
    this.first = last.next;
    last.next = undefined;
    const body = large && new Uint8Array(memory.buffer, large.address, large.bytes);
    if (length === 0 || writeTo(transport, this.connection, outbox.bytes, length, body)) this.finishWrite();
    else this.awaitConnection(large);
  }

  /** Resolves once the peer has read everything, or the link is gone. */
  drain(): Promise<void> {
    if (this.state !== 'open') return Promise.resolve();
    return new Promise((resolve) => this.ws!.once('close', () => resolve()).close(NORMAL_CLOSURE));
  }

  destroy(): void {
    const wasOpen = this.state === 'open';
    this.state = 'closed';
    this.uncopied = undefined;
    this.ws?.terminate();
    if (wasOpen) this.context.memory.free(this.outbox.address, OUTBOX_BYTES);
  }

  private flushSoon(): void {
    if (this.awaitsFlush) return;
    this.awaitsFlush = true;
    this.context.loop.flushSoon(this);
  }

  private awaitConnection(uncopied: OutgoingFrame | undefined): void {
    this.isBlocked = true;
    this.uncopied = uncopied;
    // An empty write calls back once all before it have gone.
    this.connection.write('', (error) => {
      if (error || this.state !== 'open') return;
      this.isBlocked = false;
      this.uncopied = undefined;
      this.finishWrite();
      this.context.loop.turn();
    });
  }

  private finishWrite(): void {
    if (this.first) this.flushSoon();
    else this.last = undefined;
    for (let frame = this.writing; frame; frame = this.writing) {
      this.writing = frame.next;
      frame.next = undefined;
      frame.onWritten();
    }
  }

  /** The peer sends one empty message when it is ready, and after that only feedback. */
  private onMessage(message: Buffer): void {
    if (this.state === 'waiting' && message.length === 0) this.open();
    else if (this.state === 'open') {
      const view = new DataView(message.buffer, message.byteOffset, message.length);
      const header = message.length === HEADER_BYTES ? readHeader(view, 0, emptyHeader()) : undefined;
      if (header && isFeedback(header) && Number.isFinite(header.stamp)) this.onFeedback(header);
      else this.ws!.terminate();
    }
    this.context.loop.turn();
  }

  private open(): void {
    const { memory, clock } = this.context;
    let address: number;
    try {
      address = memory.allocate(OUTBOX_BYTES);
    } catch (error) {
      this.destroy();
      return this.receiver.onLost(new DialError('local', messageOf(error)));
    }
    const bytes = new Uint8Array(memory.buffer, address, OUTBOX_BYTES);
    this.outbox = { address, bytes, view: new DataView(memory.buffer, address, OUTBOX_BYTES) };
    this.state = 'open';
    this.openedAt = clock.now();
    for (const action of this.onOpen.splice(0)) action();
  }
}
