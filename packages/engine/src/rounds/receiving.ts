// What one round receives from one peer. A chunk is copied or reduced as its bytes come off the socket, unless its task
// still waits for others. It is done once it has been applied and, if paced, its time at the port is over.
import { DOUBLE_ZERO } from '@hccl/base';
import { costOf, crossingOf, hasSharedHops, stretchOf, type Load, type Receiver, type Route } from '@hccl/fabric';
import {
  NO_ADDRESS,
  type ChunkSink,
  type Header,
  type Inflow,
  type InLink,
  type PostedReceive,
  type UnexpectedChunk,
} from '@hccl/link';
import { SIGNAL_STEP, type Task, type Traffic } from '@hccl/schedule';
import type { CommPeer } from '../links/comm-links.js';
import { UNPACED, type RoundState } from './round-state.js';

class ReceiveChunk implements ChunkSink, Receiver, Load {
  readonly bytes: number;
  readonly distance: number;
  address = DOUBLE_ZERO;
  stretch = DOUBLE_ZERO;
  /** Whether it has begun to arrive. */
  isAnnounced = false;
  /** Its bytes, if they came before the task was ready. */
  private stored: UnexpectedChunk | undefined = undefined;
  private isApplied = false;
  private isInPort = false;
  private target = DOUBLE_ZERO;
  /** When its first byte and its last arrive. */
  private headAt = DOUBLE_ZERO;
  private arrivedAt = DOUBLE_ZERO;

  constructor(
    private readonly state: RoundState,
    private readonly peer: CommPeer,
    readonly task: Task,
  ) {
    this.bytes = task.bytes;
    this.distance = peer.distanceFrom;
  }

  /** Whether it is the peer that it still waits for. */
  get isMissing(): boolean {
    return !this.isAnnounced || (!this.isApplied && !this.stored);
  }

  announce(stamp: number): void {
    const { state, task } = this;
    this.isAnnounced = true;
    this.isApplied = false;
    this.headAt = state.watchedTime();
    this.arrivedAt = UNPACED;
    this.target = task.bytes > 0 ? state.addressOf(task.to) : 0;
    this.address = task.kind === 'recv' ? this.target : NO_ADDRESS;
    if (state.isPacedWith(this.peer)) this.pace(stamp - state.setup.peerClocks.offset(this.peer.worldRank));
  }

  write(from: number, offset: number, bytes: number): void {
    const { state, task } = this;
    const { memory, reducer } = state.setup;
    if (state.isCancelled) return;
    if (task.kind === 'recv') return memory.copy(this.target + offset, from, bytes);
    const own = state.addressOf(task.from) + offset;
    if (task.peerFirst) reducer.reduce(this.target + offset, from, own, bytes);
    else reducer.reduce(this.target + offset, own, from, bytes);
  }

  end(): void {
    this.isApplied = true;
    this.finishIfDone();
  }

  arrived(time: number): void {
    this.state.inPorts--;
    this.isInPort = false;
    this.arrivedAt = time;
    this.finishIfDone();
  }

  store(chunk: UnexpectedChunk): void {
    this.stored = chunk;
    if (this.state.run.isReady(this.task.index)) this.applyStored();
  }

  applyStored(): void {
    if (!this.stored) return;
    this.state.willWrite(this.task);
    this.stored.copyTo(this);
    this.dropStored();
    this.end();
  }

  dropStored(): void {
    this.stored?.release();
    this.stored = undefined;
  }

  private pace(departedAt: number): void {
    const { state } = this;
    const { loop, links, tickets } = state.setup;
    // A signal passes no port, and so arrives when it was sent.
    if (this.task.step === SIGNAL_STEP) {
      this.arrivedAt = Math.min(loop.clock.now(), departedAt);
      return;
    }
    state.inPorts++;
    this.isInPort = true;
    const route = state.costs.receiveRoutes[this.task.traffic];
    this.stretch = stretchOf(route, this.task.transferBytes);
    if (!hasSharedHops(route)) return this.enterPort(route, departedAt);
    const crossing = crossingOf(route, this, departedAt, state.dilation);
    tickets.submit(links.epoch.id, this.peer.worldRank, crossing, (delayMs) =>
      this.enterPort(route, departedAt + delayMs),
    );
  }

  private enterPort(route: Route, departedAt: number): void {
    const { setup, dilation } = this.state;
    this.headAt = setup.links.epoch.pacer.receive(this, this.task.index, this, route, departedAt, dilation);
  }

  private finishIfDone(): void {
    const { state, task, peer, arrivedAt } = this;
    if (!this.isApplied || this.isInPort || state.isCancelled) return;
    if (state.isPayload) peer.bytesReceived += task.bytes;
    const deadline = arrivedAt === UNPACED ? UNPACED : Math.max(arrivedAt, state.run.readyAt(task.index));
    state.finishChunk(task, peer, this.headAt, deadline);
  }
}

export class Receiving implements PostedReceive {
  readonly cost: number;
  readonly peer: CommPeer;
  readonly link: InLink;
  private readonly flow: Inflow;
  /** By ordinal. */
  private readonly chunks: ReceiveChunk[];
  private isSocketWriting: (() => boolean) | undefined = undefined;

  constructor(
    /** The round's state, which flow control knows as the message's envelope. */
    readonly envelope: RoundState,
    traffic: Traffic,
    tasks: readonly Task[],
  ) {
    const { links, channel } = envelope.setup;
    this.cost = costOf(traffic.bytes, traffic.tasks.length);
    this.peer = links.peer(traffic.peer);
    this.link = links.linkFrom(this.peer);
    this.flow = this.link.flow(channel);
    this.chunks = traffic.tasks.map((task) => new ReceiveChunk(envelope, this.peer, tasks[task]));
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

  reset(): void {
    for (const chunk of this.chunks) chunk.isAnnounced = false;
  }

  post(): void {
    this.flow.post(this);
  }

  announce({ ordinal, stamp, refusedBy }: Header, bytes: number): boolean {
    const { envelope: state } = this;
    const chunk: ReceiveChunk | undefined = this.chunks[ordinal];
    if (chunk?.bytes !== bytes || chunk.isAnnounced) {
      state.owner.onBadFrame(this.peer.worldRank, `chunk ${ordinal} of ${bytes} bytes is not in the schedule`);
      return false;
    }
    if (refusedBy < state.owner.refusedBy) state.owner.refusedBy = refusedBy;
    state.progress++;
    chunk.announce(stamp);
    return true;
  }

  sinkFor(ordinal: number): ChunkSink | undefined {
    const chunk = this.chunks[ordinal];
    if (!this.envelope.run.isReady(chunk.task.index)) return undefined;
    this.envelope.willWrite(chunk.task);
    return chunk;
  }

  adopt(chunk: UnexpectedChunk): void {
    if (this.envelope.isCancelled) chunk.release();
    else this.chunks[chunk.ordinal].store(chunk);
  }

  /** All that a task waits for is done. */
  onReady(task: Task): void {
    this.chunks[task.ordinal].applyStored();
  }

  withdraw(): void {
    this.flow.withdraw(this);
  }

  cancel(): void {
    for (const chunk of this.chunks) chunk.dropStored();
    this.isSocketWriting = this.link.abandon(this.chunks);
  }
}
