// What one round sends to one peer. A chunk needs its data, and then clearance from flow control.
import { DOUBLE_ZERO } from '@hccl/base';
import { costOf } from '@hccl/fabric';
import { NOBODY, type Outflow, type OutgoingFrame, type OutLink, type PendingSend } from '@hccl/link';
import type { Task, Traffic } from '@hccl/schedule';
import type { CommPeer } from '../links/comm-links.js';
import { type RoundState, type RoundTask, UNPACED } from './round-state.js';

/** In place of a kind of frame. */
const NOT_CLEARED = 0;

export class SendChunk implements RoundTask, OutgoingFrame {
  readonly digest: number;
  readonly channel: number;
  readonly ordinal: number;
  readonly bytes: number;
  kind = NOT_CLEARED;
  round = 0;
  seq = 0;
  stamp = DOUBLE_ZERO;
  refusedBy = NOBODY;
  address = DOUBLE_ZERO;
  next: OutgoingFrame | undefined = undefined;

  constructor(
    readonly envelope: RoundState,
    protected readonly sending: Sending,
    readonly task: Task,
  ) {
    this.digest = envelope.digest;
    this.channel = envelope.channel;
    this.ordinal = task.ordinal;
    this.bytes = task.bytes;
  }

  begin(): void {
    const { sending } = this;
    if (sending.clearedKind === NOT_CLEARED) sending.held.push(this);
    else this.send();
  }

  onWritten(): void {
    const { envelope, sending } = this;
    if (envelope.isCancelled) return;
    sending.unwritten--;
    if (envelope.isPayload) sending.peer.bytesSent += this.bytes;
    this.finish();
  }

  protected send(): void {
    const { envelope, sending } = this;
    const { from } = this.task;
    this.kind = sending.clearedKind;
    this.round = envelope.round;
    this.seq = envelope.seq;
    this.refusedBy = envelope.owner.refusedBy;
    this.address = envelope.regions[from.region] + from.offset;
    sending.link.send(this);
  }

  protected finish(): void {
    this.envelope.run.finish(this.task.index, UNPACED);
  }
}

export class Sending implements PendingSend {
  readonly cost: number;
  readonly peer: CommPeer;
  readonly link: OutLink;
  /** By ordinal. The round adds them. */
  readonly chunks: SendChunk[] = [];
  /** How many of its chunks are still to be written. */
  unwritten = 0;
  /** The kind of frame that flow control has cleared, and from when. */
  clearedKind = NOT_CLEARED;
  clearedAt = DOUBLE_ZERO;
  /** The chunks whose data was ready before that. */
  readonly held: SendChunk[] = [];
  private readonly flow: Outflow;

  constructor(
    /** The round, which flow control knows as the message's envelope. */
    readonly envelope: RoundState,
    traffic: Traffic,
  ) {
    const { links, channel } = envelope.setup;
    this.cost = costOf(traffic.bytes, traffic.tasks.length);
    this.peer = links.peer(traffic.peer);
    this.link = links.linkTo(this.peer, channel);
    this.flow = this.link.flow(channel);
  }

  get mustAnnounce(): boolean {
    const { channel, round, setup } = this.envelope;
    return round === 0 && channel === setup.links.pointToPointChannel;
  }

  /** The plan's index of the task at which it waits for its peer. Infinity if it does not wait. */
  get waitingAt(): number {
    if (this.held.length > 0) return this.held[0].task.index;
    const isStuck = this.unwritten > 0 && (this.link.isCongested || this.link.state === 'closed');
    return isStuck ? 0 : Infinity;
  }

  /** Whether the socket may still read this round's memory. */
  get holdsMemory(): boolean {
    return this.link.isReading(this.chunks);
  }

  /** Begins a run. Unless it `waits` for another call of this, it asks flow control for clearance. */
  open(waits: boolean): void {
    this.unwritten = this.chunks.length;
    this.clearedKind = NOT_CLEARED;
    if (waits || this.envelope.isCancelled) return;
    if (this.link.state === 'open') this.flow.begin(this);
    else this.link.whenOpen(this.open.bind(this, false));
  }

  onCleared(kind: number, since: number): void {
    this.clearedKind = kind;
    this.clearedAt = since;
    if (this.held.length > 0) for (const chunk of this.held.splice(0)) chunk.begin();
  }

  cancel(): void {
    this.flow.withdraw(this);
  }
}
