// One call as an op: from the head of its stream, through its rounds, to its end. Between rounds it waits for what the
// next one needs, which is the host's staging of plain arrays and, in a bundle, the calls that its parts depend on.
import { DOUBLE_ZERO, HcclError, toRecord, type ErrorRecord } from '@hccl/base';
import { NEEDS_STAGING, NO_ROUND, PRESTAGED, SHARED_RESULT, type CallArguments } from '@hccl/device';
import type { CallRecord } from '../comms/call-record.js';
import { Op, type OpGraph } from '../loop/op-graph.js';
import { remoteFault, type Fault } from '../membership/fault.js';
import type { Bundle } from './bundle.js';
import { Negotiation, type NegotiationHandler } from './negotiation.js';
import type { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';
import { RoundRunner } from './round-runner.js';

/** A call is host-bound if some chunk was late by this share of the call's duration. */
const HOST_BOUND_SHARE = 0.03;

export class CallOp extends Op implements NegotiationHandler {
  readonly runner: RoundRunner;
  private readonly record: CallRecord;
  private readonly flags: number;
  private send: number;
  private recv: number;
  private headsStream = false;
  private negotiation: Negotiation | undefined = undefined;
  private plans: RoundPlans | undefined = undefined;
  /** The number of the data round that is under way or comes next, and its regions. */
  private round = 0;
  private regions: number[] = [];
  /** How far the clock was past the call's own time when it asked the host to stage. */
  private behindMs = DOUBLE_ZERO;

  constructor(
    id: number,
    private readonly prepared: PreparedSpec,
    { send, recv, timeoutMs, flags }: CallArguments,
    private bundle: Bundle | undefined,
  ) {
    super(id);
    this.send = send;
    this.recv = recv;
    this.flags = flags;
    this.record = prepared.channel.add(prepared, timeoutMs, this.cancel.bind(this));
    this.runner = new RoundRunner(prepared, this.record);
    prepared.context.comms.progress++;
  }

  start(): void {
    const { prepared, bundle, readyAt } = this;
    this.headsStream = true;
    if (!bundle && prepared.kind !== 'allToAllV') return this.prepareRound(readyAt);
    this.negotiation = new Negotiation(prepared, this.record, this.runner, this);
    if (bundle) this.negotiation.agreeOnCuts(bundle, readyAt);
    else this.negotiation.agreeOnCounts(readyAt);
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    graph.fail(this, error, isSticky);
    this.giveUpBehind(error);
  }

  override onStaged(_graph: OpGraph, send: number, recv: number): void {
    const { comm, context } = this.prepared;
    if (comm.failure) return;
    // The wait for the host counts as part of the call. The timer error before it does not.
    const time = context.loop.clock.now() - this.behindMs;
    if (this.round === this.plans?.division.count) return this.end(time);
    this.send = send;
    this.recv = recv;
    this.runRound(time);
  }

  onAgreed(plans: RoundPlans, startAt: number): void {
    this.plans = plans;
    this.prepareRound(startAt);
  }

  onError(error: unknown): void {
    if (!(error instanceof HcclError)) throw error;
    // Planning can fail only on a plug-in's proof, and starting a round only for lack of memory.
    if (error.code !== 'HCCL_E_PARA') return this.giveUp(error.message, { code: 'HCCL_E_OOM', diagnostic: 'EI0011' });
    // A plug-in failed its proof. Every rank finds the same, so they stay in step, and the communicator goes on.
    this.prepared.channel.end(this.record);
    this.fail(toRecord(error));
  }

  /** Its communicator has failed. */
  cancel(failure: ErrorRecord): void {
    this.prepared.channel.end(this.record);
    this.runner.cancel(() => this.fail(failure));
  }

  private prepareRound(startAt: number): void {
    const { bundle, flags, round } = this;
    if (bundle) return this.prepareParts(bundle, startAt);
    const isStaged = round === 0 && flags & PRESTAGED;
    if (flags & NEEDS_STAGING && !isStaged) this.askToStage(round, startAt);
    else this.runRound(startAt);
  }

  private prepareParts(bundle: Bundle, startAt: number): void {
    // To a census, a rank that waits for what its next parts need has not made the call yet.
    this.record.hasStarted = false;
    const proceed = (time: number): void => {
      if (this.flags & NEEDS_STAGING) this.askToStage(bundle.partsDoneAfter(this.round), time);
      else this.runRound(time);
    };
    bundle.whenReady(this.round, startAt, proceed, (error) => this.giveUpBehind(error));
  }

  private askToStage(round: number, time: number): void {
    const { clock, graph } = this.prepared.context.loop;
    this.behindMs = clock.now() - time;
    graph.askToStage(this, round);
  }

  private runRound(readyAt: number): void {
    const { prepared, round } = this;
    try {
      const builtBefore = prepared.plans.built;
      this.plans ??= prepared.plans.forSpec();
      const plan = this.plans.planOf(round);
      // Planning is not emulated time, so restart the clock.
      const hadToPlan = prepared.plans.built > builtBefore;
      const startAt = hadToPlan ? prepared.context.loop.clock.now() : readyAt;
      this.regions = prepared.regionsOf(this.send, this.recv, this.flags, this.plans.division.startOf(round));
      this.bundle?.pack(round);
      this.runner.run(plan, this.regions, startAt, this.plans.termsOf(round), this.onRoundEnded.bind(this));
    } catch (error) {
      this.onError(error);
    }
  }

  private onRoundEnded(time: number): void {
    const { division } = this.plans!;
    this.prepared.finishRound(this.regions, division, this.round);
    this.bundle?.unpack(this.round, time);
    this.round++;
    if (this.round < division.count) this.prepareRoundSoon(time);
    else if (this.flags & SHARED_RESULT) this.askToStage(NO_ROUND, time);
    else this.end(time);
  }

  /** A round with nothing to do ends as it starts, and thousands of those in a row would overflow the stack. */
  private prepareRoundSoon(startAt: number): void {
    const { context, comm } = this.prepared;
    context.loop.defer(() => {
      if (!comm.failure) this.prepareRound(startAt);
    });
  }

  private end(time: number): void {
    const { record, readyAt } = this;
    const { context, comm, channel, kind, signature } = this.prepared;
    const { lateMs } = this.runner;
    const { algorithm } = this.plans!;
    if (lateMs > 0 && lateMs > HOST_BOUND_SHARE * (context.loop.clock.now() - readyAt)) comm.markHostBound();
    if (algorithm) comm.lastAlgorithm = algorithm;
    context.tracer?.span('call', kind, readyAt, { call: record.seq, ...signature, algorithm });
    // The record outlives the call, and a bundle's lists can be long.
    this.bundle = undefined;
    channel.end(record);
    comm.onCallDone(record);
    context.loop.graph.finish(this, time);
  }

  private fail(error: ErrorRecord): void {
    const { graph } = this.prepared.context.loop;
    this.negotiation?.release();
    this.bundle?.fail(error);
    if (this.headsStream) graph.fail(this, error, false);
    else graph.reject(this, error, false);
  }

  private giveUpBehind(failure: ErrorRecord): void {
    this.giveUp(`it was queued behind a failure: ${failure.message}`);
  }

  /** Fails the communicator on all ranks, as this one cannot make the call. */
  private giveUp(reason: string, rest: Partial<Fault> = {}): void {
    const { comm } = this.prepared;
    const { rank } = comm.job;
    const message = `rank ${rank} dropped ${this.record.title}: ${reason}`;
    this.runner.raise(remoteFault([rank], message, { within: [comm.id], excludes: [], ...rest }));
  }
}
