// Runs one plan on real links. It knows tasks and their order, and nothing of the algorithm that they came from.
import { isReceive, type Plan, PlanRun, type Task } from '@hccl/schedule';
import { Receiving } from './receiving.js';
import { type RoundInputs, type RoundOwner, type RoundSetup, RoundState } from './round-state.js';
import { SendChunk, Sending } from './sending.js';

/** How long a failed round waits for sockets to let go of its memory, before it closes their links. */
const QUIESCE_MS = 200;
const QUIESCE_CHECK_MS = 5;

export class Round {
  readonly state: RoundState;
  /** As in `WatchedRound`. */
  holdsSends = false;
  private readonly run: PlanRun;
  private readonly tasks: Task[];
  private readonly sendings: Sending[];
  private readonly receivings: Receiving[];

  constructor(
    private readonly setup: RoundSetup,
    readonly plan: Plan,
  ) {
    this.tasks = plan.writtenOut();
    this.run = new PlanRun(plan, this.begin.bind(this), this.onTasksDone.bind(this));
    this.state = new RoundState(setup, this.run);
    this.sendings = plan.sends.map((traffic) => new Sending(this.state, traffic, this.tasks));
    this.receivings = plan.receives.map((traffic) => new Receiving(this.state, traffic, this.tasks));
  }

  get progress(): number {
    return this.state.progress;
  }

  /** Whether something is only waiting for its time. Such a round is slow, and not stalled. */
  get isPacing(): boolean {
    return this.state.inPorts > 0 || this.run.left === 0;
  }

  /** Takes its scratch memory, which may throw. It then runs by `openSends` and `start`, in either order. */
  reset(owner: RoundOwner, inputs: RoundInputs): void {
    const { scratchBytes } = this.plan;
    if (scratchBytes > 0) inputs.regions[0] = this.setup.memory.allocate(scratchBytes);
    this.holdsSends = false;
    this.state.reset(owner, inputs);
    for (const sending of this.sendings) sending.reset();
    for (const receiving of this.receivings) receiving.reset();
  }

  openSends(): void {
    for (const sending of this.sendings) sending.open();
  }

  start(): void {
    for (const receiving of this.receivings) receiving.post();
    this.run.start();
  }

  /** The world ranks that it waits for, the one needed soonest first. */
  awaited(): number[] {
    const waiting = [...this.receivings, ...this.sendings]
      .map(({ peer, waitingAt }) => ({ rank: peer.worldRank, waitingAt }))
      .filter(({ waitingAt }) => waitingAt < Infinity)
      .sort((a, b) => a.waitingAt - b.waitingAt);
    return [...new Set(waiting.map(({ rank }) => rank))];
  }

  /** Stops the round, and calls back once no socket can touch its memory any more. */
  cancel(done: () => void): void {
    const { loop, links } = this.setup;
    this.state.isCancelled = true;
    links.epoch.pacer.drop((chunk) => chunk instanceof SendChunk && chunk.state === this.state);
    for (const receiving of this.receivings) receiving.cancel();
    const giveUpAt = loop.clock.now() + QUIESCE_MS;
    const check = (): void => {
      const time = loop.clock.now();
      const receivings = this.receivings.filter((each) => each.holdsMemory);
      const sendings = this.sendings.filter((each) => each.holdsMemory);
      const isHeld = receivings.length + sendings.length > 0;
      if (isHeld && time < giveUpAt) return loop.timers.at(time + QUIESCE_CHECK_MS, check);
      for (const { link } of receivings) link.close();
      for (const { link } of sendings) link.destroy();
      this.release();
      done();
    };
    check();
  }

  private begin(index: number): void {
    const task = this.tasks[index];
    if (task.kind === 'send') this.sendings[task.traffic].onReady(task);
    else if (isReceive(task.kind)) this.receivings[task.traffic].onReady(task);
    else if (this.isNoOp(task)) this.run.finish(index, this.run.readyAt(index));
    // It is put off until the sends that are ready have been written, since peers wait for those.
    else this.setup.loop.defer(this.compute.bind(this, task));
  }

  /** In place, a copy from the send buffer to the receive buffer has nothing to do. */
  private isNoOp({ kind, from, to }: Task): boolean {
    return kind === 'join' || (kind === 'copy' && this.state.addressOf(to) === this.state.addressOf(from));
  }

  private compute(task: Task): void {
    const { state, run } = this;
    const { memory, reducer } = this.setup;
    if (state.isCancelled) return;
    state.willWrite(task);
    const to = state.addressOf(task.to);
    const sources = task.sources?.map((place) => state.addressOf(place));
    if (sources) reducer.fold(to, sources, task.bytes);
    else memory.copy(to, state.addressOf(task.from), task.bytes);
    state.progress++;
    run.finish(task.index, run.readyAt(task.index));
  }

  /** A paced chunk is written as it departs, so the last one may still have time to serve. */
  private onTasksDone(): void {
    if (this.state.dilation > 0) this.setup.loop.timers.at(this.run.endAt, this.end.bind(this));
    else this.end();
  }

  private end(): void {
    const { state } = this;
    const { endAt } = this.run;
    if (state.isCancelled) return;
    const time = this.setup.loop.clock.now();
    if (state.usedPorts) state.lateMs = Math.max(state.lateMs, time - endAt);
    this.release();
    state.owner.onRoundEnded(state.usedPorts ? endAt : time);
  }

  private release(): void {
    const { scratchBytes } = this.plan;
    for (const receiving of this.receivings) receiving.withdraw();
    for (const sending of this.sendings) sending.withdraw();
    if (scratchBytes > 0) this.setup.memory.free(this.state.regions[0], scratchBytes);
  }
}
