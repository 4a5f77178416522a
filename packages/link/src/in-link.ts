import { obtain } from '@hccl/base';
import type { Address } from '@hccl/cluster';
import { type ClockSample, DataSocket } from './data-socket.js';
import { type Header, HEADER_BYTES, isCredit, type LinkHost, ProtocolError, writeHeader } from './frame.js';
import type { FrameReader, Landing } from './frame-reader.js';
import { DialError, type Hello } from './handshake.js';
import { Inflow, Parked } from './inflow.js';

const DIAL_ATTEMPTS = 4;
/** Far more than a job has communicators, and few enough to bound what a confused peer can make us keep. */
const MOST_CHANNELS = 65536;

const message = new Uint8Array(HEADER_BYTES);
const messageView = new DataView(message.buffer);

export interface InLinkOwner {
  address: Address;
  token: string;
  hello: Hello;
  /** Resolves once the peer's clock is known well enough to read its stamps. */
  learnClock(sample: ClockSample): Promise<void> | undefined;
  /** How far the peer's clock is ahead of ours. */
  clockOffset(): number;
  /** A frame has brought back allowance for the link that runs the other way. */
  refunded(channel: number, amount: number): void;
  /** A whole frame is a credit for that link. The header is only valid during the call. */
  credited(credit: Header): void;
  /** Sends a credit on that link, if it is free to. */
  carry(credit: Header): boolean;
  lost(error: Error): void;
}

/** The link from one peer to this rank, dialled from here on first use. */
export class InLink {
  state: 'idle' | 'dialling' | 'open' | 'closed' = 'idle';
  private socket: DataSocket | undefined;
  private readonly flows = new Map<number, Inflow>();
  private readonly unsent: Header[] = [];

  constructor(
    private readonly host: LinkHost,
    private readonly owner: InLinkOwner,
  ) {}

  get reader(): FrameReader | undefined {
    return this.state === 'closed' ? undefined : this.socket?.reader;
  }

  get bytesRead(): number {
    return this.socket?.bytesRead ?? 0;
  }

  flow(channel: number): Inflow {
    return obtain(this.flows, channel, () => new Inflow(this.host, channel, (header) => this.reply(header)));
  }

  /** After a failure the flow stays, to discard what is still on its way. */
  closeFlow(channel: number, failed: boolean): void {
    if (failed) this.flow(channel).close();
    else {
      this.flows.get(channel)?.close();
      this.flows.delete(channel);
    }
  }

  takeRefund(channel: number): number {
    return this.flows.get(channel)?.takeRefund() ?? 0;
  }

  dial(): void {
    if (this.state === 'idle') this.attempt(1);
  }

  /** As `DataSocket.pull`. */
  pull(): boolean | undefined {
    return this.state === 'open' ? this.socket!.pull() : undefined;
  }

  ping(): void {
    this.socket?.ping();
  }

  close(): void {
    const landing = this.reader?.current;
    this.reader?.abandon();
    this.state = 'closed';
    this.socket?.close();
    if (landing instanceof Parked) landing.release();
  }

  /** Closes the link, and drops what it has parked. */
  destroy(): void {
    this.close();
    for (const flow of this.flows.values()) flow.close();
  }

  private attempt(count: number): void {
    const { owner } = this;
    let proven = false;
    this.state = 'dialling';
    this.socket = new DataSocket(this.host, owner.address, owner.token, owner.hello, {
      chunk: (header, bytes, refund) => this.onChunk(header, bytes, refund),
      opened: (sample) => {
        proven = true;
        const learning = owner.learnClock(sample);
        if (learning) void learning.then(() => this.open());
        else this.open();
      },
      closed: (error) => {
        const dialError = error && !proven ? DialError.from(error) : undefined;
        // The peer may be paused. How long that is allowed is for the heartbeat timeout to say.
        if (dialError?.timedOut) return this.attempt(count);
        const kind = dialError?.kind;
        if (count < DIAL_ATTEMPTS && (kind === 'dropped' || kind === 'unreachable')) return this.attempt(count + 1);
        this.close();
        if (error) owner.lost(dialError ?? error);
      },
    });
  }

  /** An empty message tells the sender that it may begin. */
  private open(): void {
    if (this.state !== 'dialling') return;
    this.state = 'open';
    this.socket!.send(Buffer.alloc(0));
    for (const credit of this.unsent.splice(0)) this.reply(credit);
    this.host.turn();
  }

  private onChunk(header: Header, bytes: number, refund: number): Landing | undefined {
    if (this.state === 'closed') return undefined;
    const flow = this.flows.get(header.channel);
    if (!flow && this.flows.size >= MOST_CHANNELS) throw new ProtocolError('it uses too many channels');
    if (!Number.isFinite(header.stamp)) throw new ProtocolError('a frame has no valid time');
    if (refund > 0) this.owner.refunded(header.channel, refund);
    if (bytes > 0 || !isCredit(header)) return (flow ?? this.flow(header.channel)).begin(header, bytes);
    this.owner.credited(header);
    return undefined;
  }

  /** The link that runs the other way is far cheaper to read than this one's masked messages, so it comes first. */
  private reply(credit: Header): void {
    if (this.state !== 'open') return void (this.state !== 'closed' && this.unsent.push(credit));
    credit.stamp += this.owner.clockOffset();
    if (this.owner.carry(credit)) return;
    writeHeader(messageView, 0, credit);
    this.socket!.send(message);
  }
}
