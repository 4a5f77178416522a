// What one round sends to one peer. A chunk needs its data, then clearance from flow control, then, if paced, its turn
// at the port. Only then is it written to the link.
import { DOUBLE_ZERO } from '@hccl/base';
import { costOf, stretchOf, type Load, type Sender } from '@hccl/fabric';
import { NOBODY, type Outflow, type OutgoingFrame, type OutLink, type PendingSend } from '@hccl/link';
import { SIGNAL_STEP, type Task, type Traffic } from '@hccl/schedule';
import type { CommPeer } from '../links/comm-links.js';
import { UNPACED, type RoundState } from './round-state.js';

export class SendChunk implements OutgoingFrame, Sender, Load {
  readonly digest: number;
  readonly channel: number;
  readonly ordinal: number;
  readonly bytes: number;
  readonly distance: number;
  kind = 0;
  round = 0;
  seq = 0;
  stamp = DOUBLE_ZERO;
  refusedBy = NOBODY;
  stretch = DOUBLE_ZERO;
  private began = DOUBLE_ZERO;
  private deadline = DOUBLE_ZERO;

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

  get isCancelled(): boolean {
    return this.state.isCancelled;
  }

  /** It may go, as a frame of this kind, from `clearedAt` on. */
  start(kind: number, clearedAt: number): void {
    const { state, task } = this;
    const { peer } = this.sending;
    this.kind = kind;
    this.round = state.round;
    this.seq = state.seq;
    if (!state.isPacedWith(peer)) return this.write(UNPACED, state.watchedTime(), UNPACED);
    const readyAt = Math.max(state.run.readyAt(task.index), clearedAt);
    // A signal takes no emulated time, but its stamp tells the peer how long it had to wait for this rank.
    if (task.step === SIGNAL_STEP) return this.write(readyAt, readyAt, readyAt);
    const route = state.costs.sends.sendRoutes[task.traffic];
    this.stretch = stretchOf(route, task.transferBytes);
    state.inPorts++;
    state.setup.links.epoch.pacer.send(this, task.index, this, route, readyAt, state.dilation);
  }

  takeSetupMs(): number {
    return this.state.costs.sends.takeSetupMs(this.task.index) * this.state.dilation;
  }

  /** It is written when its turn comes. Writing sooner would cost the sender nothing, but crowd out chunks that are due. */
  departed(start: number, end: number): void {
    this.state.inPorts--;
    this.write(start, start, end);
  }

  onWritten(): void {
    const { state, sending } = this;
    if (state.isCancelled) return;
    sending.unwritten--;
    if (state.isPayload) sending.peer.bytesSent += this.bytes;
    state.finishChunk(this.task, sending.peer, this.began, this.deadline);
  }

  /** `stamp` goes in its header. `began` and `deadline` are when it left the port and when it is through. */
  private write(stamp: number, began: number, deadline: number): void {
    this.stamp = stamp;
    this.refusedBy = this.state.owner.refusedBy;
    this.began = began;
    this.deadline = deadline;
    this.sending.link.send(this);
  }
}

export class Sending implements PendingSend {
  readonly cost: number;
  readonly peer: CommPeer;
  readonly link: OutLink;
  /** How many of its chunks are still to be written. */
  unwritten = 0;
  private readonly flow: Outflow;
  /** By ordinal. */
  private readonly chunks: SendChunk[];
  /** The kind of frame that flow control has cleared, and when. */
  private clearedKind: number | undefined = undefined;
  private clearedAt = DOUBLE_ZERO;
  /** The tasks whose data was ready before that. */
  private held: Task[] | undefined = undefined;

  constructor(
    /** The round's state, which flow control knows as the message's envelope. */
    readonly envelope: RoundState,
    traffic: Traffic,
    tasks: readonly Task[],
  ) {
    const { links, channel } = envelope.setup;
    this.cost = costOf(traffic.bytes, traffic.tasks.length);
    this.peer = links.peer(traffic.peer);
    this.link = links.linkTo(this.peer, channel);
    this.flow = this.link.flow(channel);
    this.chunks = traffic.tasks.map((task) => new SendChunk(envelope, this, tasks[task]));
  }

  get mustAnnounce(): boolean {
    const { channel, round, setup } = this.envelope;
    return round === 0 && channel === setup.links.pointToPointChannel;
  }

  /** The plan's index of the task at which it waits for its peer. Infinity if it does not wait. */
  get waitingAt(): number {
    if (this.held) return this.held[0].index;
    const isStuck = this.unwritten > 0 && (this.link.isCongested || this.link.state === 'closed');
    return isStuck ? 0 : Infinity;
  }

  /** Whether the socket may still read this round's memory. */
  get holdsMemory(): boolean {
    return this.link.isReading(this.chunks);
  }

  reset(): void {
    this.unwritten = this.chunks.length;
    this.clearedKind = undefined;
  }

  /** Asks flow control for clearance. */
  open(): void {
    if (this.envelope.isCancelled) return;
    if (this.link.state === 'open') this.flow.begin(this);
    else this.link.whenOpen(this.open.bind(this));
  }

  onCleared(kind: number, since: number): void {
    const { held } = this;
    this.clearedKind = kind;
    this.clearedAt = Math.max(since, this.link.openedAt);
    this.held = undefined;
    if (held) for (const task of held) this.onReady(task);
  }

  /** A chunk's data is ready. */
  onReady(task: Task): void {
    if (this.clearedKind === undefined) (this.held ??= []).push(task);
    else this.chunks[task.ordinal].start(this.clearedKind, this.clearedAt);
  }

  withdraw(): void {
    this.flow.withdraw(this);
  }
}
