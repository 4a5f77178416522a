import { now } from '@hccl/base';
import type { Reducer } from '@hccl/device';
import type { InLink } from '@hccl/link';
import type { Place, Plan, Task } from '@hccl/schedule';
import type { Comm, Neighbour } from '../comms/comm.js';
import type { Polled, Processor } from '../loop/event-loop.js';
import type { Tracer } from '../tracer.js';
import { Receiving } from './receiving.js';
import type { RoundState } from './round-state.js';
import { SendChunk, Sending } from './sending.js';

/** What a round needs of its call. */
export interface RoundOwner {
  readonly comm: Comm;
  readonly channelId: number;
  readonly seq: number;
  readonly digest: number;
  readonly reducer: Reducer;
  /** `time` is when it should have ended, if it was paced, and else the clock's. */
  roundEnded(round: Round, time: number): void;
  clockOffset(worldRank: number): number;
  mismatch(): void;
  badFrame(worldRank: number, problem: string): void;
}

/** How long a failed round waits for sockets to let go of its memory, before it closes their links. */
const QUIESCE_MS = 200;
/** A larger chunk arrives in many pieces, and reading each as it comes only gets in its sender's way. */
const MOST_PULLED_BYTES = 128 * 1024;
/** A task may end as it begins, and so begin the next. A longer chain of those goes on from an empty stack. */
const MOST_NESTED_TASKS = 100;

/**
 * Runs one plan. It knows tasks and their order, and nothing of the algorithm that they came from. Once it has ended
 * well, `reset` readies it for another call of the same kind.
 */
export class Round implements RoundState, Polled {
  readonly comm: Comm;
  readonly channel: number;
  readonly digest: number;
  readonly reducer: Reducer;
  seq = 0;
  round = 0;
  regions: number[] = [];
  startAt = 0;
  isPayload = false;
  dilation = 0;
  cancelled = false;
  inPorts = 0;
  progress = 0;
  /** By how much the latest chunk missed its deadline. */
  lateMs = 0;
  private deadline = 0;
  /** Whether any chunk has been through a port. */
  private usedPorts = false;
  private depth = 0;
  private left = 0;
  private readonly waits: number[];
  private times: number[] | undefined = undefined;
  private readonly sendings: Sending[];
  private readonly receivings: Receiving[];

  constructor(
    private owner: RoundOwner,
    private readonly processor: Processor,
    private readonly tracer: Tracer | undefined,
    readonly plan: Plan,
  ) {
    this.comm = owner.comm;
    this.channel = owner.channelId;
    this.digest = owner.digest;
    this.reducer = owner.reducer;
    this.waits = plan.waits.slice();
    this.sendings = plan.sends.map((traffic) => new Sending(this, traffic));
    this.receivings = plan.receives.map((traffic) => new Receiving(this, traffic));
  }

  /** Whether something is only waiting for its time. */
  get paced(): boolean {
    return this.inPorts > 0 || this.left === 0;
  }

  /** `regions[0]` is filled in with scratch memory. */
  reset(owner: RoundOwner, regions: number[], round: number, startAt: number, isPayload: boolean): void {
    const { plan, waits } = this;
    if (plan.scratchBytes > 0) regions[0] = this.processor.allocator.allocate(plan.scratchBytes);
    this.owner = owner;
    this.seq = owner.seq;
    this.round = round;
    this.regions = regions;
    this.startAt = startAt;
    this.isPayload = isPayload;
    this.dilation = isPayload ? this.comm.dilation : 0;
    this.progress = this.lateMs = this.deadline = 0;
    this.usedPorts = false;
    // One more than the tasks, so that the round cannot end before `start` has.
    this.left = waits.length + 1;
    for (let i = 0; i < waits.length; i++) waits[i] = plan.waits[i];
    this.times = this.dilation > 0 ? new Array<number>(waits.length).fill(startAt) : undefined;
    for (const sending of this.sendings) sending.reset();
    for (const receiving of this.receivings) receiving.reset();
  }

  openSends(): void {
    for (const sending of this.sendings) sending.begin();
  }

  start(): void {
    const { tasks, first } = this.plan;
    for (const index of first) this.begin(tasks[index]);
    for (const receiving of this.receivings) receiving.post();
    this.countDown();
  }

  addressOf(place: Place): number {
    return this.regions[place.region] + place.offset;
  }

  isReady(task: Task): boolean {
    return this.waits[task.index] === 0;
  }

  readyAt(task: Task): number {
    return this.times ? this.times[task.index] : 0;
  }

  traceTime(): number {
    return this.tracer ? now() : 0;
  }

  finish(task: Task, deadline: number, began?: number, peer?: Neighbour): void {
    const { times, waits } = this;
    this.progress++;
    if (deadline > 0 && peer && task.step >= 0) {
      this.usedPorts = true;
      this.lateMs = Math.max(this.lateMs, now() - deadline);
    }
    if (deadline > this.deadline) this.deadline = deadline;
    if (this.tracer && peer && task.step >= 0) this.tracer.chunk(this, task, peer.worldRank, began!, deadline);
    this.depth++;
    for (const index of task.next) {
      if (times && deadline > times[index]) times[index] = deadline;
      if (--waits[index] > 0) continue;
      if (this.depth < MOST_NESTED_TASKS) this.begin(this.plan.tasks[index]);
      else this.beginSoon(this.plan.tasks[index]);
    }
    this.depth--;
    this.countDown();
  }

  /** Reads the link whose chunk is needed soonest. */
  pull(): boolean | undefined {
    let link: InLink | undefined;
    let soonest: Task | undefined;
    for (const receiving of this.receivings) {
      const { next } = receiving;
      if (next === undefined || (soonest !== undefined && soonest.index < next.index)) continue;
      soonest = next;
      link = receiving.link;
    }
    return soonest !== undefined && soonest.bytes <= MOST_PULLED_BYTES ? link!.pull() : undefined;
  }

  /** The world ranks that it waits for, the one needed soonest first. */
  awaited(): number[] {
    const waiting = [...this.receivings, ...this.sendings]
      .map((each) => ({ rank: each.peer.worldRank, at: each.waitingAt }))
      .filter(({ at }) => at < Infinity);
    return [...new Set(waiting.sort((a, b) => a.at - b.at).map(({ rank }) => rank))];
  }

  /** Stops the round, and calls back once nothing can touch its memory any more. */
  cancel(done: () => void): void {
    this.cancelled = true;
    this.comm.epoch.ports.drop((chunk) => chunk instanceof SendChunk && chunk.state === this);
    const users = [
      ...this.receivings.map((each) => ({ holdsMemory: each.cancel(), close: (): void => each.link.close() })),
      ...this.sendings.map((each) => ({
        holdsMemory: (): boolean => each.holdsMemory,
        close: (): void => each.link.destroy(),
      })),
    ];
    const giveUpAt = now() + QUIESCE_MS;
    const check = (): void => {
      const busy = users.filter((user) => user.holdsMemory());
      if (busy.length > 0 && now() < giveUpAt) return this.processor.agenda.at(now() + 5, check);
      for (const user of busy) user.close();
      this.release();
      done();
    };
    check();
  }

  clockOffset(worldRank: number): number {
    return this.owner.clockOffset(worldRank);
  }

  mismatch(): void {
    this.owner.mismatch();
  }

  badFrame(worldRank: number, problem: string): void {
    this.owner.badFrame(worldRank, problem);
  }

  private begin(task: Task): void {
    if (task.kind === 'send') this.sendings[task.traffic].offer(task);
    else if (task.kind === 'recv' || task.kind === 'reduce') this.receivings[task.traffic].ready(task);
    else if (task.kind === 'join' || (task.kind === 'copy' && this.addressOf(task.to) === this.addressOf(task.from)))
      this.finish(task, this.readyAt(task));
    // After the sends that are ready, since peers wait for those.
    else this.computeSoon(task);
  }

  private beginSoon(task: Task): void {
    // A chunk that arrives meanwhile must not find the task ready, or the round could end with this still to run.
    this.waits[task.index]++;
    this.processor.chores.push(() => {
      this.waits[task.index]--;
      if (!this.cancelled) this.begin(task);
    });
  }

  private computeSoon(task: Task): void {
    this.processor.chores.push(() => this.compute(task));
  }

  private compute(task: Task): void {
    if (this.cancelled) return;
    const to = this.addressOf(task.to);
    if (task.sources)
      this.reducer.fold(
        to,
        task.sources.map((place) => this.addressOf(place)),
        task.bytes,
      );
    else this.comm.kernels.copy(to, this.addressOf(task.from), task.bytes);
    this.finish(task, this.readyAt(task));
  }

  private countDown(): void {
    if (--this.left > 0) return;
    if (this.dilation > 0) this.processor.agenda.at(this.deadline, this.end.bind(this));
    else this.end();
  }

  private end(): void {
    if (this.cancelled) return;
    const time = now();
    if (this.usedPorts) this.lateMs = Math.max(this.lateMs, time - this.deadline);
    this.release();
    this.owner.roundEnded(this, this.usedPorts ? this.deadline : time);
  }

  private release(): void {
    for (const receiving of this.receivings) receiving.withdraw();
    for (const sending of this.sendings) sending.withdraw();
    if (this.plan.scratchBytes > 0) this.processor.allocator.free(this.regions[0], this.plan.scratchBytes);
  }
}
