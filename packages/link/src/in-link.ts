// The data link from one peer to this rank. It is dialled from here, and carries all channels between the two.
import { getOrInsert } from '@hccl/base';
import type { LinkContext } from './context.js';
import { type ClockSample, DataSocket } from './data-socket.js';
import { DialError } from './dial-error.js';
import type { ChunkSink } from './frame-reader.js';
import { DATA, type Header, HEADER_BYTES, isFeedback, ProtocolError, RENUMBERED, writeHeader } from './frame.js';
import type { Dial } from './handshake.js';
import { Inflow } from './inflow.js';
import type { OutLink } from './out-link.js';
import { UnexpectedChunk } from './unexpected-chunk.js';

const DIAL_ATTEMPTS = 4;

/** What an `InLink` needs to know of the rank at its other end. */
export interface Sender {
  dial: Dial;
  /** Gives a promise if the peer's clock is not yet known well enough to read its stamps. */
  learnClock(sample: ClockSample): Promise<void> | undefined;
  /** How far the peer's clock is ahead of ours. */
  clockOffset(): number;
  /** The link that runs the other way, if there is one. Each of the two carries feedback for the other. */
  reverseLink(): OutLink | undefined;
  /** Whether a channel's communicator has failed or was destroyed, so that its frames are of no use. */
  isClosed(channel: number): boolean;
  onRenumbered(channel: number, seq: number, hasAgreed: boolean): void;
  /** The first frame of a call has come before its receive was posted. */
  onUnexpected(channel: number, seq: number): void;
  onLost(error: Error): void;
}

export class InLink {
  state: 'dialling' | 'open' | 'closed' = 'dialling';
  private socket: DataSocket;
  private readonly flows = new Map<number, Inflow>();
  /** Feedback that waits for the link to open. */
  private readonly unsent: Header[] = [];

  constructor(
    private readonly context: LinkContext,
    private readonly sender: Sender,
  ) {
    this.socket = this.dial(1);
  }

  get bytesRead(): number {
    return this.socket.bytesRead;
  }

  flow(channel: number): Inflow {
    const create = (): Inflow =>
      new Inflow(
        this.context.memory,
        channel,
        (header) => this.sendFeedback(header),
        (seq) => this.sender.onUnexpected(channel, seq),
      );
    return getOrInsert(this.flows, channel, create);
  }

  closeFlow(channel: number): void {
    this.flows.get(channel)?.close();
    this.flows.delete(channel);
  }

  takeCredit(channel: number): number {
    return this.flows.get(channel)?.takeCredit() ?? 0;
  }

  /** The peer's `ws` answers by itself, so `bytesRead` grows if the link works. */
  ping(): void {
    this.socket.ping();
  }

  /**
   * Discards the rest of a chunk that is half read, if it goes to one of these sinks. A read that is already set up
   * cannot be taken back, so this gives a function that says whether the socket may still write the sink's memory.
   */
  abandon(sinks: readonly ChunkSink[]): () => boolean {
    const { reader, bytesRead } = this.socket;
    if (!reader.sink || !sinks.includes(reader.sink)) return () => false;
    const { readsDirectly } = reader;
    reader.abandon();
    return () => readsDirectly && this.state !== 'closed' && this.bytesRead === bytesRead;
  }

  close(): void {
    const { reader } = this.socket;
    const { sink } = reader;
    reader.abandon();
    this.state = 'closed';
    this.socket.close();
    if (sink instanceof UnexpectedChunk) sink.release();
  }

  /** Closes the link, and drops its unexpected chunks too. */
  destroy(): void {
    this.close();
    for (const flow of this.flows.values()) flow.close();
  }

  private dial(attempt: number): DataSocket {
    let hasOpened = false;
    return new DataSocket(this.context, this.sender.dial, {
      onHeader: this.onHeader.bind(this),
      onOpen: (sample) => {
        hasOpened = true;
        const learning = this.sender.learnClock(sample);
        if (learning) void learning.then(() => this.open());
        else this.open();
      },
      onClose: (error) => {
        if (error && !hasOpened) this.onDialFailed(DialError.from(error), attempt);
        else this.onClosed(error);
      },
    });
  }

  private onDialFailed(error: DialError, attempt: number): void {
    const mayPass = error.kind === 'dropped' || error.kind === 'unreachable';
    // The peer may be paused. How long that is allowed is for the heartbeat timeout to say, so this attempt is free.
    if (error.timedOut) this.socket = this.dial(attempt);
    else if (mayPass && attempt < DIAL_ATTEMPTS) this.socket = this.dial(attempt + 1);
    else this.onClosed(error);
  }

  private onClosed(error: Error | undefined): void {
    this.close();
    if (error) this.sender.onLost(error);
  }

  /** An empty message tells the sender that it may begin. */
  private open(): void {
    if (this.state !== 'dialling') return;
    this.state = 'open';
    this.socket.send(Buffer.alloc(0));
    for (const header of this.unsent.splice(0)) this.sendFeedback(header);
    this.context.loop.turn();
  }

  private onHeader(header: Header, bytes: number, credit: number): ChunkSink | undefined {
    if (this.state === 'closed') return undefined;
    const flow = this.flows.get(header.channel);
    // A chunk that was cleared has had a flow, so its channel is closed too, however long ago that was.
    if (!flow && (header.kind === DATA || this.sender.isClosed(header.channel))) return undefined;
    if (!Number.isFinite(header.stamp)) throw new ProtocolError('a frame has no valid time');
    if (credit > 0) this.sender.reverseLink()?.addCredit(header.channel, credit);
    if (header.kind === RENUMBERED)
      return void this.sender.onRenumbered(header.channel, header.seq, header.ordinal === 1);
    if (bytes > 0 || !isFeedback(header)) return (flow ?? this.flow(header.channel)).onHeader(header, bytes);
    this.sender.reverseLink()?.onFeedback(header);
    return undefined;
  }

  /** What goes back up this link is masked and is read by `ws`. The reverse link is far cheaper, so it comes first. */
  private sendFeedback(header: Header): void {
    if (this.state === 'dialling') this.unsent.push(header);
    if (this.state !== 'open') return;
    header.stamp += this.sender.clockOffset();
    if (this.sender.reverseLink()?.trySend(header)) return;
    const message = new Uint8Array(HEADER_BYTES);
    writeHeader(new DataView(message.buffer), 0, header);
    this.socket.send(message);
  }
}
