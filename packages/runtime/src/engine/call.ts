import { type Bag, type ErrorRecord, HcclError, messageOf, now, toRecord } from '@hccl/cluster';
import { Op, type OpGraph, type Processor, type Reducer } from '@hccl/device';
import { countInRound, type Plan } from '@hccl/schedule';
import { type Fault, remoteFault } from '../health/fault.js';
import type { Health } from '../health/health.js';
import type { CallId } from '../health/messages.js';
import type { ActiveCall, Stall } from '../health/view.js';
import { type Facts, GATED, type Packing, PRESTAGED } from '../spec.js';
import type { Channel } from './channel.js';
import type { Cancellable, Comm } from './comm.js';
import { PairCounts } from './pair-counts.js';
import type { Program, Rounds } from './program.js';
import { Round, type RoundOwner } from './round.js';
import type { Tracer } from './tracer.js';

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
  packing: Packing | undefined = undefined;
  /** A signal that this process sends itself in the middle of the call, for tests of users' programs. */
  trap: NodeJS.Signals | undefined = undefined;
  private readonly channel: Channel<Cancellable>;
  private rounds: Rounds | undefined = undefined;
  private current: Round | undefined = undefined;
  private pairCounts: PairCounts | undefined = undefined;
  private headsStream = false;
  private index = 0;
  private roundsRun = 0;
  private lateMs = 0;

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
    const { program, context, comm } = this;
    this.headsStream = true;
    if (this.packing) this.copyAll(this.packing.before);
    if (program.spec.kind !== 'allToAllV') return this.nextRound(this.readyAt);
    this.guarded(() => {
      this.pairCounts = new PairCounts(context.processor, program.spec, comm.rank, comm.members, this.readyAt);
      this.run(program.exchangePlan(), this.pairCounts.regions, this.readyAt, false);
    });
  }

  override staged(_graph: OpGraph, send: number, recv: number): void {
    if (this.comm.failure) return;
    this.send = send;
    this.recv = recv;
    this.runData(now());
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord): void {
    graph.fail(this, error, true);
    this.giveUp(`it was queued behind a failure: ${error.message}`);
  }

  roundEnded(round: Round): void {
    const { program, comm } = this;
    this.leaveRound(round);
    if (this.pairCounts) return this.countsGathered(this.pairCounts);
    program.spare = round;
    if (program.averages) this.average(round.regions);
    if (++this.index < this.rounds!.count) return this.nextRound(now());
    if (this.packing) this.copyAll(this.packing.after);
    if (this.lateMs > 0 && this.lateMs > HOST_BOUND_SHARE * (now() - this.readyAt)) comm.hostBound = true;
    if (this.rounds!.algorithm) comm.lastAlgorithm = this.rounds!.algorithm;
    this.context.tracer?.span('call', program.spec.kind, this.readyAt, {
      call: this.seq,
      ...this.signature,
      algorithm: this.rounds!.algorithm,
    });
    this.packing = undefined;
    this.channel.end(this);
    comm.recordEnd(this);
    this.context.processor.graph.finish(this);
  }

  /** Its communicator has failed. */
  cancel(): void {
    const { current } = this;
    const { graph } = this.context.processor;
    const end = (): void => {
      this.pairCounts?.release();
      graph.fail(this, this.comm.failure!, false);
    };
    this.channel.end(this);
    if (!this.headsStream) return graph.reject(this, this.comm.failure!, false);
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
      const bytes = countInRound(count, this.index, spec.perRound) * elementBytes;
      reducer.finish(regions[1 + spec.send.counts.length + i], bytes, this.comm.members.length);
    });
  }

  private countsGathered(pairCounts: PairCounts): void {
    const counts = pairCounts.read(this.title);
    pairCounts.release();
    this.pairCounts = undefined;
    if (!Array.isArray(counts))
      return this.raiseSoon({ ...counts, comm: this.comm.id, within: [this.epoch], excludes: [], gone: null });
    const { built } = this.program;
    this.guarded(() => {
      const rounds = (this.rounds = this.program.roundsFor(counts));
      rounds.plan(0);
      // The exchange is free, so it takes no emulated time unless some rank came late to it.
      this.nextRound(built === this.program.built ? Math.max(this.readyAt, pairCounts.lastReadyAt) : now());
    });
  }

  private nextRound(startAt: number): void {
    const mustStage = this.flags & GATED && (this.index > 0 || !(this.flags & PRESTAGED));
    if (mustStage) this.context.processor.graph.askToStage(this, this.index);
    else this.runData(startAt);
  }

  private runData(startAt: number): void {
    const { program, flags, index } = this;
    const { built } = program;
    try {
      const plan = (this.rounds ??= program.rounds()).plan(index);
      const regions = program.regions(this.send, this.recv, flags, index);
      this.run(plan, regions, built === program.built ? startAt : now(), program.spec.kind !== 'split');
    } catch (error) {
      this.onError(error);
    }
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

  private copyAll(triples: Float64Array): void {
    for (let i = 0; i < triples.length; i += 3) this.comm.kernels.copy(triples[i], triples[i + 1], triples[i + 2]);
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
    this.context.processor.graph.fail(this, toRecord(error), false);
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
