import { now } from '@hccl/base';
import { FRAME_COST, type Header, type Inflow, type InLink, type Intake, type Landing, type Parked } from '@hccl/link';
import type { Task, Traffic } from '@hccl/schedule';
import type { Neighbour } from '../comms/comm.js';
import type { RoundState } from './round-state.js';

/** A chunk on its way in. It is done once it has been applied and, if paced, has passed the port. */
class ReceiveChunk implements Landing {
  // Doubles from the start, as addresses past 2 GiB are, or V8 would throw away compiled code at the first of those.
  address = NaN;
  private target = NaN;
  /** Whether it has begun to arrive. */
  announced = false;
  parked: Parked | undefined = undefined;
  outstanding = 0;
  private arrival = 0;
  private headAt = 0;

  constructor(
    readonly state: RoundState,
    private readonly receiving: Receiving,
    private readonly task: Task,
  ) {}

  announce(): void {
    const { state, task } = this;
    this.announced = true;
    this.outstanding = 1;
    this.arrival = 0;
    this.headAt = state.traceTime();
    this.target = task.bytes > 0 ? state.addressOf(task.to) : 0;
    this.address = task.kind === 'recv' ? this.target : -1;
  }

  pace(stamp: number): void {
    const { state, task } = this;
    const { routeFrom: route, distanceFrom: distance, worldRank } = this.receiving.peer;
    this.headAt = stamp - state.clockOffset(worldRank) + route.latencyMs * state.dilation;
    this.outstanding++;
    state.inPorts++;
    state.comm.epoch.ports.receive(route.receivePort, {
      distance,
      headAt: this.headAt,
      sendMs: task.bytes * route.sendMsPerByte * state.dilation,
      receiveMs: task.bytes * route.receiveMsPerByte * state.dilation,
      arrive: (time) => {
        state.inPorts--;
        this.arrival = time;
        this.end();
      },
    });
  }

  /** A signal passes no port, and so arrives when it was sent. */
  arriveAt(stamp: number): void {
    this.arrival = Math.min(now(), stamp - this.state.clockOffset(this.receiving.peer.worldRank));
  }

  piece(from: number, offset: number, bytes: number): void {
    const { state, task } = this;
    if (state.cancelled) return;
    if (task.kind === 'recv') return state.comm.kernels.copy(this.target + offset, from, bytes);
    const own = state.addressOf(task.from) + offset;
    if (task.peerFirst) state.reducer.reduce(this.target + offset, from, own, bytes);
    else state.reducer.reduce(this.target + offset, own, from, bytes);
  }

  applyParked(): void {
    const { parked } = this;
    if (!parked) return;
    this.parked = undefined;
    parked.pourInto(this);
    parked.release();
    this.end();
  }

  end(): void {
    const { state, task, receiving } = this;
    if (--this.outstanding > 0 || state.cancelled) return;
    receiving.ended++;
    if (state.isPayload) receiving.peer.bytesReceived += task.bytes;
    state.finish(task, this.arrival && Math.max(this.arrival, state.readyAt(task)), this.headAt, receiving.peer);
  }
}

/** What one round receives from one peer. */
export class Receiving implements Intake {
  readonly digest: number;
  readonly cost: number;
  readonly peer: Neighbour;
  readonly link: InLink;
  private readonly flow: Inflow;
  seq = 0;
  round = 0;
  ended = 0;
  /** By ordinal. */
  private readonly chunks: ReceiveChunk[];

  constructor(
    private readonly state: RoundState,
    private readonly traffic: Traffic,
  ) {
    this.digest = state.digest;
    this.cost = traffic.bytes + traffic.tasks.length * FRAME_COST;
    this.chunks = traffic.tasks.map((task) => new ReceiveChunk(state, this, task));
    this.peer = state.comm.neighbour(traffic.peer);
    ({ link: this.link, flow: this.flow } = state.comm.inbound(this.peer, state.channel));
  }

  get postedAt(): number {
    return this.state.startAt;
  }

  /** The plan's index of the first chunk that has not come; Infinity if all have. */
  get waitingAt(): number {
    const missing = this.traffic.tasks.find((_, ordinal) => {
      const chunk = this.chunks[ordinal];
      return !chunk.announced || (chunk.outstanding > 0 && !chunk.parked);
    });
    return missing?.index ?? Infinity;
  }

  /** The task that its next chunk is for, if chunks come in order. */
  get next(): Task | undefined {
    const { tasks } = this.traffic;
    return this.ended < tasks.length ? tasks[this.ended] : undefined;
  }

  reset(): void {
    this.seq = this.state.seq;
    this.round = this.state.round;
    this.ended = 0;
    for (const chunk of this.chunks) chunk.announced = false;
  }

  post(): void {
    this.flow.post(this);
  }

  announce({ ordinal, stamp }: Header, bytes: number): boolean {
    const { state, peer } = this;
    const task: Task | undefined = this.traffic.tasks[ordinal];
    if (task?.bytes !== bytes || this.chunks[ordinal].announced) {
      state.badFrame(peer.worldRank, `chunk ${ordinal} of ${bytes} bytes is not in the schedule`);
      return false;
    }
    const chunk = this.chunks[ordinal];
    chunk.announce();
    state.progress++;
    if (state.dilation === 0 || peer.distanceFrom === 0) return true;
    if (task.step < 0) chunk.arriveAt(stamp);
    else chunk.pace(stamp);
    return true;
  }

  landing(ordinal: number): Landing | undefined {
    return this.state.isReady(this.traffic.tasks[ordinal]) ? this.chunks[ordinal] : undefined;
  }

  adopt(parked: Parked): void {
    if (this.state.cancelled) return parked.release();
    const { ordinal } = parked;
    this.chunks[ordinal].parked = parked;
    if (this.state.isReady(this.traffic.tasks[ordinal])) this.chunks[ordinal].applyParked();
  }

  /** All that a task waits for is done. */
  ready(task: Task): void {
    this.chunks[task.ordinal].applyParked();
  }

  mismatch(): void {
    this.state.mismatch();
  }

  withdraw(): void {
    this.flow.withdraw(this);
  }

  /** Drops what is parked, and stops a chunk that is half read. Gives whether a read may still write its memory. */
  cancel(): () => boolean {
    const { link } = this;
    for (const chunk of this.chunks) chunk.parked?.release();
    const { reader, bytesRead } = link;
    if (!(reader?.current instanceof ReceiveChunk) || reader.current.state !== this.state) return () => false;
    const direct = reader.readsDirectly;
    reader.abandon();
    return () => direct && link.state !== 'closed' && link.bytesRead === bytesRead;
  }
}
