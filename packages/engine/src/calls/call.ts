import { type Bag, type ErrorRecord, hash52, HcclError, messageOf, now, toRecord } from '@hccl/base';
import type { Reducer } from '@hccl/device';
import type { Plan } from '@hccl/schedule';
import type { Channel } from '../comms/channel.js';
import type { Cancellable, Comm } from '../comms/comm.js';
import type { Health } from '../health/health.js';
import type { ActiveCall, Stall } from '../health/view.js';
import type { Processor } from '../loop/event-loop.js';
import { Op, type OpGraph } from '../loop/op-graph.js';
import { disagreement, type FatalError, type Fault, remoteFault } from '../membership/fault.js';
import type { CallId } from '../membership/messages.js';
import { Round, type RoundOwner } from '../rounds/round.js';
import { type Facts, GATED, NO_ROUND, PRESTAGED, SHARED_RESULT } from '../spec.js';
import type { Tracer } from '../tracer.js';
import type { Bundle } from './bundle.js';
import { pairCounts } from './pair-counts.js';
import type { Program } from './plan-cache.js';
import { type Rounds, shareOf } from './rounds.js';
import { RowExchange } from './row-exchange.js';

/** A call is host-bound if some chunk was late by this share of the call's duration. */
const HOST_BOUND_SHARE = 0.03;
/** Lets peers finish the call before, and begin this one. */
const TRAP_DELAY_MS = 100;

/** What a call needs of its job. */
export interface CallContext {
  readonly processor: Processor;
  readonly health: Health;
  readonly tracer: Tracer | undefined;
  readonly running: Bag<ActiveCall>;
  /** Whether there is a core for each rank of this machine to poll on. */
  readonly polls: boolean;
  progress: number;
}

/** One call, from when the host queues it until its last round has ended. */
export class Call extends Op implements RoundOwner, ActiveCall, Cancellable {
  readonly seq: number;
  started = false;
  stall: Stall | undefined = undefined;
  bundle: Bundle | undefined = undefined;
  /** A signal that this process sends itself in the middle of the call, for tests of users' programs. */
  trap: NodeJS.Signals | undefined = undefined;
  private readonly channel: Channel<Cancellable>;
  private rounds: Rounds | undefined = undefined;
  private current: Round | undefined = undefined;
  private exchange: { rows: RowExchange; then(rows: Float64Array[], time: number): void } | undefined = undefined;
  private headsStream = false;
  private index = 0;
  private roundsRun = 0;
  private lateMs = 0;
  /** How far the clock was past the call's own time when it asked the host to stage. */
  private behindMs = 0;

  constructor(
    id: number,
    private readonly context: CallContext,
    readonly comm: Comm,
    private readonly program: Program,
    private send: number,
    private recv: number,
    readonly timeoutMs: number,
    private readonly flags: number,
  ) {
    super(id);
    const { kind, root } = program.spec;
    this.channel = kind === 'send' || kind === 'recv' ? comm.transferChannel(kind, root) : comm.collectives;
    this.seq = ++this.channel.issued;
    this.channel.pending.add(this.seq, this);
    context.progress++;
  }

  get signature(): Facts {
    return this.program.signature;
  }

  get digest(): number {
    return this.program.digest;
  }

  get reducer(): Reducer {
    return this.program.reducer;
  }

  get channelId(): number {
    return this.channel.id;
  }

  get callId(): CallId {
    return { comm: this.comm.id, pair: this.channel.pair, seq: this.seq };
  }

  get title(): string {
    const { pair } = this.channel;
    const where = this.comm.lineage.length > 1 ? ' of a sub-communicator' : '';
    return `call ${this.seq}${pair ? ` from rank ${pair[0]} to rank ${pair[1]}` : ''}${where} (${this.program.spec.kind})`;
  }

  get label(): string {
    const details = Object.entries(this.signature).filter(([key]) => key !== 'collective');
    return [this.title, ...details.map((entry) => entry.join(' '))].join(', ');
  }

  get epoch(): number {
    return this.comm.epoch.id;
  }

  get members(): readonly number[] {
    return this.channel.pair ?? this.comm.members;
  }

  get progress(): number {
    return this.roundsRun * 2 ** 24 + (this.current?.progress ?? 0);
  }

  get paced(): boolean {
    return this.current?.paced ?? true;
  }

  awaited(): number[] {
    return this.current?.awaited() ?? [];
  }

  start(): void {
    const { bundle, program, readyAt } = this;
    const { spec } = program;
    this.headsStream = true;
    if (bundle) this.gather(bundle.cutBits, readyAt, (rows, time) => this.cutsGathered(bundle.cutAt(rows), time));
    else if (spec.kind !== 'allToAllV') this.nextRound(readyAt);
    else this.gather([...spec.send.counts, ...spec.recv.counts], readyAt, this.countsGathered.bind(this));
  }

  override staged(_graph: OpGraph, send: number, recv: number): void {
    if (this.comm.failure) return;
    // The wait for the host counts. The timer error before it does not.
    const time = now() - this.behindMs;
    if (this.index === this.rounds?.division.count) return this.end(time);
    this.send = send;
    this.recv = recv;
    this.runData(time);
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord, poisons: boolean): void {
    graph.fail(this, error, poisons);
    this.giveUpBehind(error);
  }

  roundEnded(round: Round, time: number): void {
    const { program, rounds } = this;
    this.leaveRound(round);
    if (this.exchange) return this.gathered(round.startAt);
    program.spare = round;
    if (program.averages) this.average(round.regions);
    this.bundle?.unpack(this.index, time);
    if (++this.index < rounds!.division.count) this.nextRoundSoon(time);
    else if (this.flags & SHARED_RESULT) this.askToStage(NO_ROUND, time);
    else this.end(time);
  }

  /** Its communicator has failed. */
  cancel(): void {
    const { current } = this;
    const { graph } = this.context.processor;
    const failure = this.comm.failure!;
    const end = (): void => {
      this.exchange?.rows.release();
      this.bundle?.fail(failure);
      if (this.headsStream) graph.fail(this, failure, false);
      else graph.reject(this, failure, false);
    };
    this.channel.end(this);
    if (!current) return end();
    this.leaveRound(current);
    current.cancel(end);
  }

  clockOffset(worldRank: number): number {
    return this.context.health.clocks.offset(worldRank);
  }

  mismatch(): void {
    this.context.health.census.begin(this, 'mismatch');
  }

  badFrame(worldRank: number, problem: string): void {
    this.raiseSoon(
      remoteFault([worldRank], `rank ${worldRank} sent a bad frame in ${this.title}: ${problem}`, {
        within: [this.epoch],
      }),
    );
  }

  private average(regions: number[]): void {
    const { spec, reducer, elementBytes } = this.program;
    spec.recv.counts.forEach((count, i) => {
      const bytes = shareOf(count, this.rounds!.division, this.index) * elementBytes;
      reducer.finish(regions[1 + spec.send.counts.length + i], bytes, this.comm.members.length);
    });
  }

  /** Gives `then` every rank's row, and the time at which the last of them was ready. */
  private gather(row: number[], startAt: number, then: (rows: Float64Array[], time: number) => void): void {
    const { context, program, comm } = this;
    this.guarded(() => {
      const rows = new RowExchange(context.processor, row, comm.rank, comm.members.length, startAt);
      this.exchange = { rows, then };
      this.run(program.exchangePlan(rows.width), rows.regions, startAt, false);
    });
  }

  private gathered(startAt: number): void {
    const { rows: exchange, then } = this.exchange!;
    const { rows, lastReadyAt } = exchange;
    exchange.release();
    this.exchange = undefined;
    this.guarded(() => then(rows, Math.max(startAt, lastReadyAt)));
  }

  private countsGathered(rows: Float64Array[], time: number): void {
    const counts = pairCounts(rows, this.comm.members, this.title);
    if (!Array.isArray(counts)) return this.raiseMismatch(counts);
    this.adopt(() => this.program.roundsFor(counts), time, this.program.comparesSchedules);
  }

  private cutsGathered(ends: number[], time: number): void {
    this.adopt(() => this.program.roundsEndingAt(ends), time, this.program.comparesSchedules && ends.length > 1);
  }

  /** Goes on with rounds that only an exchange could settle, so the call's signature does not cover their schedules. */
  private adopt(plan: () => Rounds, time: number, compares: boolean): void {
    const { program, comm } = this;
    const { built } = program;
    const rounds = (this.rounds = plan());
    rounds.plan(0);
    // Planning is not emulated time, so it restarts the clock.
    const startAt = built === program.built ? time : now();
    if (!compares) return this.nextRound(startAt);
    this.gather([hash52(rounds.description)], startAt, (rows, agreedAt) => {
      const digests = rows.map(([digest], rank): [number, Facts] => [
        comm.members[rank],
        { schedule: digest.toString(16) },
      ]);
      const error = disagreement(this.title, new Map(digests));
      if (error) this.raiseMismatch(error);
      else this.nextRound(agreedAt);
    });
  }

  /** A round with nothing to do ends as it starts, and thousands of those in a row would overflow the stack. */
  private nextRoundSoon(startAt: number): void {
    this.context.processor.chores.push(() => this.comm.failure ?? this.nextRound(startAt));
  }

  private nextRound(startAt: number): void {
    const { bundle, flags, index } = this;
    if (bundle) return this.nextParts(bundle, startAt);
    if (flags & GATED && (index > 0 || !(flags & PRESTAGED))) this.askToStage(index, startAt);
    else this.runData(startAt);
  }

  private nextParts(bundle: Bundle, startAt: number): void {
    // To a census, a rank that waits for what its next parts need has not made the call yet.
    this.started = false;
    const proceed = (time: number): void => {
      if (this.flags & GATED) this.askToStage(bundle.limitOf(this.index), time);
      else this.runData(time);
    };
    bundle.whenReady(this.index, startAt, proceed, (error) => this.giveUpBehind(error));
  }

  private askToStage(what: number, time: number): void {
    this.behindMs = now() - time;
    this.context.processor.graph.askToStage(this, what);
  }

  private runData(startAt: number): void {
    const { program, flags, index } = this;
    const { built, spec } = program;
    try {
      const rounds = (this.rounds ??= program.rounds());
      const plan = rounds.plan(index);
      const regions = program.regions(this.send, this.recv, flags, rounds.division.startOf(index));
      this.bundle?.pack(index);
      this.run(
        plan,
        regions,
        built === program.built ? startAt : now(),
        spec.kind !== 'split' && spec.kind !== 'barrier',
      );
    } catch (error) {
      this.onError(error);
    }
  }

  private end(time: number): void {
    const { program, comm } = this;
    const { algorithm } = this.rounds!;
    if (this.lateMs > 0 && this.lateMs > HOST_BOUND_SHARE * (now() - this.readyAt)) comm.markHostBound();
    if (algorithm) comm.lastAlgorithm = algorithm;
    this.context.tracer?.span('call', program.spec.kind, this.readyAt, {
      call: this.seq,
      ...this.signature,
      algorithm,
    });
    this.bundle = undefined;
    this.channel.end(this);
    comm.recordEnd(this);
    this.context.processor.graph.finish(this, time);
  }

  private run(plan: Plan, regions: number[], startAt: number, isPayload: boolean): void {
    const { context, program, trap } = this;
    const { processor } = context;
    const round = program.spare?.plan === plan ? program.spare : new Round(this, processor, context.tracer, plan);
    program.spare = undefined;
    round.reset(this, regions, this.roundsRun++, startAt, isPayload);
    this.current = round;
    this.started = true;
    context.running.add(this);
    if (context.polls && round.dilation === 0) processor.polled.add(round);
    this.trap = undefined;
    if (trap) this.spring(trap, round);
    else round.openSends();
    round.start();
  }

  private spring(trap: NodeJS.Signals, round: Round): void {
    const { agenda } = this.context.processor;
    agenda.at(now() + TRAP_DELAY_MS, () => {
      process.kill(process.pid, trap);
      // The signal takes a moment to stop this thread.
      agenda.at(now() + TRAP_DELAY_MS, () => round.openSends());
    });
  }

  private leaveRound(round: Round): void {
    const { context } = this;
    this.current = undefined;
    this.lateMs = Math.max(this.lateMs, round.lateMs);
    context.progress += round.progress;
    context.running.delete(this);
    if (context.polls && round.dilation === 0) context.processor.polled.delete(round);
  }

  private guarded(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.onError(error);
    }
  }

  private onError(error: unknown): void {
    if (!(error instanceof HcclError)) throw error;
    if (error.code !== 'HCCL_E_PARA')
      return this.giveUp(messageOf(error), { code: 'HCCL_E_OOM', diagnostic: 'EI0011' });
    // A plug-in failed its proof. Every rank finds the same, so they stay in step.
    this.channel.end(this);
    this.bundle?.fail(toRecord(error));
    this.context.processor.graph.fail(this, toRecord(error), false);
  }

  private giveUpBehind(failure: ErrorRecord): void {
    this.giveUp(`it was queued behind a failure: ${failure.message}`);
  }

  private raiseMismatch(error: FatalError): void {
    this.raiseSoon({ ...error, comm: this.comm.id, within: [this.epoch], excludes: [], gone: null });
  }

  private giveUp(reason: string, rest: Partial<Fault> = {}): void {
    const rank = this.comm.members[this.comm.rank];
    this.raiseSoon(
      remoteFault([rank], `rank ${rank} dropped ${this.title}: ${reason}`, {
        within: [this.comm.id],
        excludes: [],
        ...rest,
      }),
    );
  }

  /** A fault cancels this call, which must not happen beneath one of its own methods. */
  private raiseSoon(fault: Fault): void {
    this.context.processor.chores.push(() => this.context.health.raise(fault));
  }
}
