import type { Departure } from '@hccl/fabric';
import { FRAME_COST, type Outflow, type Outgoing, type Outlet, type OutLink } from '@hccl/link';
import type { Task, Traffic } from '@hccl/schedule';
import type { Neighbour } from '../comms/comm.js';
import type { RoundState } from './round-state.js';

/** A chunk on its way out: first in its port's queue, and then in its link's. */
export class SendChunk implements Outgoing, Departure {
  readonly digest: number;
  readonly channel: number;
  readonly ordinal: number;
  readonly bytes: number;
  readonly distance: number;
  kind = 0;
  round = 0;
  seq = 0;
  stamp = 0;
  readyAt = 0;
  sendMs = 0;

  constructor(
    readonly state: RoundState,
    private readonly sending: Sending,
    private readonly task: Task,
  ) {
    this.digest = state.digest;
    this.channel = state.channel;
    this.ordinal = task.ordinal;
    this.bytes = task.bytes;
    this.distance = sending.peer.distanceTo;
  }

  get address(): number {
    return this.bytes > 0 ? this.state.addressOf(this.task.from) : 0;
  }

  get cancelled(): boolean {
    return this.state.cancelled;
  }

  prepare(kind: number, readyAt: number, sendMs: number): this {
    this.kind = kind;
    this.round = this.state.round;
    this.seq = this.state.seq;
    this.stamp = 0;
    this.readyAt = readyAt;
    this.sendMs = sendMs;
    return this;
  }

  /** Writing sooner would be free for the sender, but would crowd out chunks that are due. */
  depart(time: number): void {
    this.state.inPorts--;
    this.stamp = time;
    this.sending.link.send(this);
  }

  /** A signal takes no emulated time, but its stamp tells the peer how long it had to wait for this rank. */
  signal(kind: number, readyAt: number): void {
    this.prepare(kind, readyAt, 0).stamp = readyAt;
    this.sending.link.send(this);
  }

  written(): void {
    const { state, sending } = this;
    if (state.cancelled) return;
    sending.left--;
    if (state.isPayload) sending.peer.bytesSent += this.bytes;
    state.finish(this.task, this.stamp + this.sendMs, this.stamp || this.readyAt, sending.peer);
  }
}

/** What one round sends to one peer. */
export class Sending implements Outlet {
  readonly digest: number;
  readonly cost: number;
  readonly peer: Neighbour;
  readonly link: OutLink;
  seq = 0;
  round = 0;
  left = 0;
  private readonly flow: Outflow;
  /** By ordinal. */
  private readonly chunks: SendChunk[];
  /** The kind of frame that flow control has cleared; 0 until it has. */
  private kind = 0;
  private since = 0;
  private held: Task[] | undefined = undefined;

  constructor(
    private readonly state: RoundState,
    traffic: Traffic,
  ) {
    this.digest = state.digest;
    this.cost = traffic.bytes + traffic.tasks.length * FRAME_COST;
    this.peer = state.comm.neighbour(traffic.peer);
    ({ link: this.link, flow: this.flow } = state.comm.outbound(this.peer, state.channel));
    this.chunks = traffic.tasks.map((task) => new SendChunk(state, this, task));
  }

  /** The plan's index of the chunk at which it waits for its peer; Infinity if it does not. */
  get waitingAt(): number {
    if (this.held) return this.held[0].index;
    return this.left > 0 && (this.link.congested || this.link.state === 'closed') ? 0 : Infinity;
  }

  reset(): void {
    this.seq = this.state.seq;
    this.round = this.state.round;
    this.left = this.chunks.length;
    this.kind = 0;
  }

  begin(): void {
    if (this.state.cancelled) return;
    if (this.link.state === 'open') this.flow.begin(this);
    else this.link.whenOpen(this.begin.bind(this));
  }

  clear(kind: number, since: number): void {
    const { held } = this;
    this.kind = kind;
    this.since = Math.max(since, this.link.openedAt);
    this.held = undefined;
    if (held) for (const task of held) this.offer(task);
  }

  /** A chunk's data is ready. */
  offer(task: Task): void {
    const { state, peer, kind } = this;
    if (kind === 0) return void (this.held ??= []).push(task);
    const chunk = this.chunks[task.ordinal];
    if (state.dilation === 0 || peer.distanceTo === 0) return this.link.send(chunk.prepare(kind, state.traceTime(), 0));
    const readyAt = Math.max(state.readyAt(task), this.since);
    if (task.step < 0) return chunk.signal(kind, readyAt);
    const sendMs = task.bytes * peer.routeTo.sendMsPerByte * state.dilation;
    state.inPorts++;
    state.comm.epoch.ports.send(peer.routeTo.sendPort, chunk.prepare(kind, readyAt, sendMs));
  }

  mismatch(): void {
    this.state.mismatch();
  }

  withdraw(): void {
    this.flow.withdraw(this);
  }

  /** Whether the socket may still read this round's memory. */
  get holdsMemory(): boolean {
    return this.link.inFlight instanceof SendChunk && this.link.inFlight.state === this.state;
  }
}
