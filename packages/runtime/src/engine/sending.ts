import type { Departure } from '@hccl/cluster';
import { FRAME_COST, type Outflow, type Outgoing, type Outlet, type OutLink } from '@hccl/link';
import type { Task, Traffic } from '@hccl/schedule';
import type { Neighbour } from './comm.js';
import type { RoundState } from './round-state.js';

/** A chunk on its way out: first in its port's queue, and then in its link's. */
export class SendChunk implements Outgoing, Departure {
  readonly digest: number;
  readonly round: number;
  readonly channel: number;
  readonly seq: number;
  readonly ordinal: number;
  readonly address: number;
  readonly bytes: number;
  readonly distance: number;
  stamp = 0;

  constructor(
    readonly state: RoundState,
    private readonly sending: Sending,
    private readonly task: Task,
    readonly kind: number,
    readonly readyAt: number,
    readonly sendMs: number,
  ) {
    this.digest = state.digest;
    this.round = state.round;
    this.channel = state.channel;
    this.seq = state.seq;
    this.ordinal = task.ordinal;
    this.bytes = task.bytes;
    this.address = task.bytes > 0 ? state.addressOf(task.from) : 0;
    this.distance = sending.peer.distanceTo;
  }

  get cancelled(): boolean {
    return this.state.cancelled;
  }

  /** Writing sooner would be free for the sender, but would crowd out chunks that are due. */
  depart(time: number): void {
    this.state.inPorts--;
    this.stamp = time;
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
  readonly seq: number;
  readonly round: number;
  readonly digest: number;
  readonly cost: number;
  readonly peer: Neighbour;
  readonly link: OutLink;
  left: number;
  private readonly flow: Outflow;
  /** The kind of frame that flow control has cleared; 0 until it has. */
  private kind = 0;
  private since = 0;
  private held: Task[] | undefined;

  constructor(
    private readonly state: RoundState,
    traffic: Traffic,
  ) {
    this.seq = state.seq;
    this.round = state.round;
    this.digest = state.digest;
    this.left = traffic.tasks.length;
    this.cost = traffic.bytes + this.left * FRAME_COST;
    this.peer = state.comm.neighbour(traffic.peer);
    ({ link: this.link, flow: this.flow } = state.comm.outbound(this.peer, state.channel));
  }

  /** The plan's index of the chunk at which it waits for its peer; Infinity if it does not. */
  get waitingAt(): number {
    if (this.held) return this.held[0].index;
    return this.left > 0 && (this.link.congested || this.link.state === 'closed') ? 0 : Infinity;
  }

  begin(): void {
    if (this.state.cancelled) return;
    if (this.link.state === 'open') this.flow.begin(this);
    else this.link.whenOpen(() => this.begin());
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
    if (state.dilation === 0 || task.step < 0 || peer.distanceTo === 0)
      return this.link.send(new SendChunk(state, this, task, kind, state.traceTime(), 0));
    const sendMs = task.bytes * peer.routeTo.sendMsPerByte * state.dilation;
    state.inPorts++;
    state.comm.epoch.ports.send(
      peer.routeTo.sendPort,
      new SendChunk(state, this, task, kind, Math.max(state.readyAt(task), this.since), sendMs),
    );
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
