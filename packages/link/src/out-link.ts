import type { Socket } from 'node:net';
import { messageOf, now, obtain, Queue } from '@hccl/base';
import type { WebSocket } from 'ws';
import { Descriptor } from './descriptor.js';
import {
  emptyHeader,
  type Header,
  HEADER_BYTES,
  HeaderCopy,
  isCredit,
  type LinkHost,
  readHeader,
  writeHeader,
} from './frame.js';
import { DialError } from './handshake.js';
import { Outflow } from './outflow.js';

/** A frame to send. Its payload in device memory must stay as it is until `written`. */
export interface Outgoing extends Header {
  readonly address: number;
  readonly bytes: number;
  /** Its call has failed, so it need not go. */
  readonly cancelled: boolean;
  written(): void;
}

/** A frame that is only a header. */
class Bare extends HeaderCopy implements Outgoing {
  readonly address = 0;
  readonly bytes = 0;
  readonly cancelled = false;

  written(): void {}
}

export interface OutLinkOwner {
  /** The size of the writes that a large chunk is cut into. */
  writeBytes: number;
  /** Gives the allowance that the peer is owed on the link that runs the other way. */
  takeRefund(channel: number): number;
  lost(error: Error): void;
}

const OUTBOX_BYTES = 96 * 1024;
/** A smaller payload is copied beside its header, which costs less than a gathering write. */
const LEAST_BY_REFERENCE = 65 * 1024;
/** A frame this large carries a refund, which saves one of its own. Smaller ones seldom need any. */
const LEAST_REFUNDING = 16 * 1024;
const MOST_PREFIX_BYTES = 10 + HEADER_BYTES;

/**
 * The link from this rank to one peer, which dials it. `ws` does the upgrade and reads what comes back. Data frames are
 * written to its socket directly, so that several small ones share a system call and a large one is never copied.
 */
export class OutLink {
  state: 'waiting' | 'open' | 'closed' = 'waiting';
  openedAt = 0;
  /** The frame whose payload the socket is still reading. */
  inFlight: Outgoing | undefined;
  /** Drops everything from now on, as a cut cable would. */
  muted = false;
  /** Kept for its shape, as `Inflow.lastParked` is. */
  protected lastCredit: Bare | undefined = undefined;
  private ws: WebSocket | undefined;
  private socket!: Socket;
  private descriptor!: Descriptor;
  private outbox!: Uint8Array;
  private outboxAddress = 0;
  private view!: DataView;
  private blocked = false;
  private queued = false;
  private readonly frames = new Queue<Outgoing>();
  /** Those in the write that is under way. They count as written only after it, or a call could end too soon. */
  private readonly batch = new Queue<Outgoing>();
  private readonly flows = new Map<number, Outflow>();
  private readonly onOpen: (() => void)[] = [];

  constructor(
    private readonly host: LinkHost,
    private readonly owner: OutLinkOwner,
  ) {}

  /** Whether frames are waiting for the peer to read. */
  get congested(): boolean {
    return this.blocked || this.frames.length > 0;
  }

  flow(channel: number): Outflow {
    return obtain(this.flows, channel, () => new Outflow(channel, (ask) => this.send(new Bare(ask))));
  }

  closeFlow(channel: number): void {
    this.flows.delete(channel);
  }

  onRefund(channel: number, amount: number): void {
    this.flows.get(channel)?.onRefund(amount);
  }

  onCredit(credit: Header): void {
    // The stamp is only as good as the peer's idea of our clock, and the grant has certainly been made by now.
    credit.stamp = Math.min(credit.stamp, now());
    this.flow(credit.channel).onCredit(credit);
  }

  /** Takes a credit for the link that runs the other way, unless it would wait behind data. */
  carry(credit: Header): boolean {
    if (this.state !== 'open' || this.congested) return false;
    this.send((this.lastCredit = new Bare(credit)));
    return true;
  }

  whenOpen(action: () => void): void {
    this.onOpen.push(action);
  }

  /** Takes a connection from the peer. It may dial again until one of them is open. */
  attach(ws: WebSocket, socket: Socket): void {
    this.ws?.removeAllListeners('close').terminate();
    this.ws = ws;
    this.socket = socket;
    this.descriptor = new Descriptor(socket, this.owner.writeBytes);
    ws.on('message', (message: Buffer) => this.onMessage(message));
    ws.once('close', (code) => {
      if (this.state !== 'open') return;
      this.destroy();
      if (code !== 1000) this.owner.lost(new Error('the connection closed'));
      this.host.turn();
    });
  }

  send(frame: Outgoing): void {
    if (this.state === 'closed') return;
    this.frames.push(frame);
    if (this.queued) return;
    this.queued = true;
    this.host.flushSoon(this);
  }

  /** Writes one batch. More follow in later flushes, so that links take turns. */
  flush(): void {
    this.queued = false;
    if (this.state !== 'open' || this.blocked || this.muted || this.ws!.readyState !== this.ws!.OPEN) return;
    const { frames } = this;
    let length = 0;
    let large: Outgoing | undefined;
    for (let frame = frames.peek(); frame && !large; frame = frames.peek()) {
      const inline = frame.bytes < LEAST_BY_REFERENCE ? frame.bytes : 0;
      if (length + MOST_PREFIX_BYTES + inline > OUTBOX_BYTES) break;
      frames.shift();
      if (frame.cancelled) continue;
      this.batch.push(frame);
      length = this.writePrefix(length, frame);
      if (inline < frame.bytes) large = frame;
      else {
        this.host.copy(this.outboxAddress + length, frame.address, inline);
        length += inline;
      }
    }
    if (length === 0) return;
    const body = large && new Uint8Array(this.host.buffer, large.address, large.bytes);
    if (this.descriptor.write(this.outbox, length, body)) this.finishBatch();
    else this.awaitSocket(large);
  }

  /** Resolves once the peer has read everything, or the link is gone. */
  drain(): Promise<void> {
    const { ws } = this;
    if (this.state !== 'open') return Promise.resolve();
    return new Promise((resolve) => ws!.once('close', () => resolve()).close(1000));
  }

  destroy(): void {
    const wasOpen = this.state === 'open';
    this.state = 'closed';
    this.inFlight = undefined;
    this.ws?.terminate();
    if (wasOpen) this.host.free(this.outboxAddress, OUTBOX_BYTES);
  }

  private awaitSocket(large: Outgoing | undefined): void {
    this.blocked = true;
    this.inFlight = large;
    this.socket.write('', (error) => {
      if (error || this.state !== 'open') return;
      this.blocked = false;
      this.inFlight = undefined;
      this.finishBatch();
      this.host.turn();
    });
  }

  private finishBatch(): void {
    if (this.frames.length > 0 && !this.queued) {
      this.queued = true;
      this.host.flushSoon(this);
    }
    for (let frame = this.batch.shift(); frame; frame = this.batch.shift()) frame.written();
  }

  private writePrefix(start: number, frame: Outgoing): number {
    const { view } = this;
    const length = HEADER_BYTES + frame.bytes;
    const prefix = length < 126 ? 2 : length < 65536 ? 4 : 10;
    view.setUint16(start, 0x8200 | (prefix === 2 ? length : prefix === 4 ? 126 : 127));
    if (prefix === 4) view.setUint16(start + 2, length);
    if (prefix === 10) {
      view.setUint32(start + 2, 0);
      view.setUint32(start + 6, length);
    }
    writeHeader(view, start + prefix, frame, frame.bytes < LEAST_REFUNDING ? 0 : this.owner.takeRefund(frame.channel));
    return start + prefix + HEADER_BYTES;
  }

  private onMessage(message: Buffer): void {
    if (this.state === 'waiting' && message.length === 0) this.open();
    else if (this.state === 'open') {
      const view = new DataView(message.buffer, message.byteOffset, message.length);
      const credit = message.length === HEADER_BYTES ? readHeader(view, 0, emptyHeader()) : emptyHeader();
      if (isCredit(credit) && Number.isFinite(credit.stamp)) this.onCredit(credit);
      else this.ws!.terminate();
    }
    this.host.turn();
  }

  private open(): void {
    try {
      this.outboxAddress = this.host.allocate(OUTBOX_BYTES);
    } catch (error) {
      this.destroy();
      return this.owner.lost(new DialError('local', messageOf(error)));
    }
    const address = this.outboxAddress;
    this.outbox = new Uint8Array(this.host.buffer, address, OUTBOX_BYTES);
    this.view = new DataView(this.host.buffer, address, OUTBOX_BYTES);
    this.state = 'open';
    this.openedAt = now();
    for (const action of this.onOpen.splice(0)) action();
  }
}
