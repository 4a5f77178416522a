// What one round receives from one peer. A chunk is copied or reduced as its bytes come off the socket, unless its task
// still waits for others.
import { DOUBLE_ZERO } from '@hccl/base';
import { costOf } from '@hccl/fabric';
import {
  NO_ADDRESS,
  type ChunkSink,
  type Header,
  type Inflow,
  type InLink,
  type PostedReceive,
  type UnexpectedChunk,
} from '@hccl/link';
import type { Task, Traffic } from '@hccl/schedule';
import type { CommPeer } from '../links/comm-links.js';
import { type RoundState, type RoundTask, UNPACED } from './round-state.js';

export class ReceiveChunk implements RoundTask, ChunkSink {
  readonly bytes: number;
  address = DOUBLE_ZERO;
  /** The last run in which it began to arrive, and the last in which it was applied. */
  announcedIn = 0;
  protected appliedIn = 0;
  /** Its bytes, if they came before the task was ready. */
  private stored: UnexpectedChunk | undefined = undefined;

  constructor(
    protected readonly round: RoundState,
    protected readonly peer: CommPeer,
    readonly task: Task,
  ) {
    this.bytes = task.bytes;
  }

  /** Whether it is the peer that it still waits for. */
  get isMissing(): boolean {
    return this.appliedIn !== this.round.runs && !this.stored;
  }

  begin(): void {
    const { stored } = this;
    if (!stored) return;
    this.stored = undefined;
    this.willWrite();
    stored.copyTo(this);
    stored.release();
    this.end();
  }

  /** `stamp` is from its header. */
  onAnnounced?(stamp: number): void;

  /** Comes before the first `write`. */
  willWrite(): void {
    const { owner, regions } = this.round;
    const { kind, to } = this.task;
    if (to.region > owner.lastRegionWritten) owner.lastRegionWritten = to.region;
    this.address = kind === 'recv' ? regions[to.region] + to.offset : NO_ADDRESS;
  }

  write(piece: number, offset: number, bytes: number): void {
    const { setup, regions, isCancelled } = this.round;
    const { kind, from, to, peerFirst } = this.task;
    if (isCancelled) return;
    const target = regions[to.region] + to.offset + offset;
    if (kind === 'recv') return setup.memory.copy(target, piece, bytes);
    const own = regions[from.region] + from.offset + offset;
    setup.reducer.reduce(target, peerFirst ? piece : own, peerFirst ? own : piece, bytes);
  }

  end(): void {
    const { round } = this;
    this.appliedIn = round.runs;
    if (round.isCancelled) return;
    if (round.isPayload) this.peer.bytesReceived += this.bytes;
    this.finish();
  }

  store(chunk: UnexpectedChunk): void {
    this.stored = chunk;
    if (this.round.run.isReady(this.task.index)) this.begin();
  }

  dropStored(): void {
    this.stored?.release();
    this.stored = undefined;
  }

  protected finish(): void {
    this.round.run.finish(this.task.index, UNPACED);
  }
}

export class Receiving implements PostedReceive {
  readonly cost: number;
  readonly peer: CommPeer;
  readonly link: InLink;
  readonly flow: Inflow;
  /** By ordinal. The round adds them. */
  readonly chunks: ReceiveChunk[] = [];
  private isSocketWriting: (() => boolean) | undefined = undefined;

  constructor(
    /** The round, which flow control knows as the message's envelope. */
    readonly envelope: RoundState,
    traffic: Traffic,
  ) {
    const { links, channel } = envelope.setup;
    this.cost = costOf(traffic.bytes, traffic.tasks.length);
    this.peer = links.peer(traffic.peer);
    this.link = links.linkFrom(this.peer);
    this.flow = this.link.flow(channel);
  }

  get postedAt(): number {
    return this.envelope.startAt;
  }

  /** The plan's index of the task at which it waits for its peer. Infinity if it does not wait. */
  get waitingAt(): number {
    return this.chunks.find((chunk) => chunk.isMissing)?.task.index ?? Infinity;
  }

  /** After `cancel`, whether the socket may still write this round's memory. */
  get holdsMemory(): boolean {
    return this.isSocketWriting?.() ?? false;
  }

  announce({ ordinal, stamp, refusedBy }: Header, bytes: number): boolean {
    const { envelope: round } = this;
    const { owner, runs } = round;
    const chunk: ReceiveChunk | undefined = this.chunks[ordinal];
    if (chunk?.bytes !== bytes || chunk.announcedIn === runs) {
      owner.onBadFrame(this.peer.worldRank, `chunk ${ordinal} of ${bytes} bytes is not in the schedule`);
      return false;
    }
    if (refusedBy < owner.refusedBy) owner.refusedBy = refusedBy;
    round.announced++;
    chunk.announcedIn = runs;
    chunk.onAnnounced?.(stamp);
    return true;
  }

  sinkFor(ordinal: number): ChunkSink | undefined {
    const chunk = this.chunks[ordinal];
    if (!this.envelope.run.isReady(chunk.task.index)) return undefined;
    chunk.willWrite();
    return chunk;
  }

  adopt(chunk: UnexpectedChunk): void {
    if (this.envelope.isCancelled) chunk.release();
    else this.chunks[chunk.ordinal].store(chunk);
  }

  cancel(): void {
    for (const chunk of this.chunks) chunk.dropStored();
    this.isSocketWriting = this.link.abandon(this.chunks);
  }
}
