// One call as an op: from the head of its stream, through its rounds, to its end. Between rounds it waits for what the
// next one needs, which is the host's staging of plain arrays and, in a bundle, the calls that its parts depend on.
import { DOUBLE_ZERO, type ErrorRecord, HcclError, toRecord } from '@hccl/base';
import {
  type Aftermath,
  type CallArguments,
  NEEDS_STAGING,
  NO_ROUND,
  PRESTAGED,
  RECV_STAGED,
  SEND_STAGED,
  SHARED_RESULT,
} from '@hccl/device';
import { NOBODY } from '@hccl/link';
import type { CallRecord } from '../comms/call-record.js';
import type { Channel } from '../comms/channel.js';
import { PossibleReceive, type UnmatchedReceive } from '../comms/wildcards.js';
import { ANY_PEER, type CallSpec } from '../contract/call-spec.js';
import { OVERFLOW_ROUND } from '../contract/object-slots.js';
import { Op, type OpGraph } from '../loop/op-graph.js';
import { type Fault, remoteFault } from '../membership/fault.js';
import type { Bundle } from './bundle.js';
import { Negotiation, type NegotiationHandler } from './negotiation.js';
import { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';
import { RoundRunner } from './round-runner.js';
import type { ScaledInputs } from './scaled-inputs.js';

/** A call is host-bound if some chunk was late by this share of the call's duration. */
const HOST_BOUND_SHARE = 0.03;

/** For a call that one rank has vetoed, which has either of two causes. */
function refusalOf({ name, spec }: PreparedSpec, rank: number): ErrorRecord {
  const cause = spec.objectCall
    ? `rank ${rank} has a value that cannot be sent, and its own error says why`
    : `a call that failed has spoilt the array that this one reads on rank ${rank}. Write that array afresh on every rank first`;
  return { code: 'HCCL_E_PARA', diagnostic: 'EI0003', message: `${name} is refused: ${cause}`, ranks: [rank] };
}

export class CallOp extends Op implements NegotiationHandler {
  readonly runner: RoundRunner;
  private record: CallRecord;
  /** Undefined while it is a receive that `Wildcards` holds back. */
  private channel: Channel | undefined = undefined;
  private flags: number;
  private send: number;
  private recv: number;
  private headsStream = false;
  private unmatched: UnmatchedReceive | undefined = undefined;
  /** Whether it carries objects, and has not yet looked whether they fit their slots. */
  private mayOverflow: boolean;
  private negotiation: Negotiation | undefined = undefined;
  private plans: RoundPlans | undefined = undefined;
  /** The number of the data round that is under way or comes next, and its regions. */
  private round = 0;
  private regions: number[] = [];
  private scaledInputs: ScaledInputs | undefined = undefined;
  /** How far the clock was past the call's own time when it asked the host to stage. */
  private behindMs = DOUBLE_ZERO;

  constructor(
    id: number,
    private prepared: PreparedSpec,
    { send, recv, timeoutMs, flags, tag }: CallArguments,
    private bundle: Bundle | undefined,
  ) {
    super(id);
    this.send = send;
    this.recv = recv;
    this.flags = flags;
    this.mayOverflow = prepared.spec.objectCall !== undefined;
    const isHeldBack = prepared.kind === 'recv' && prepared.comm.wildcards.holdsBack(prepared.spec.root, tag);
    this.record = isHeldBack ? this.awaitMatch(tag, timeoutMs) : this.enterChannel(tag, timeoutMs);
    this.runner = new RoundRunner(prepared, this.record);
    prepared.context.comms.progress++;
  }

  start(): void {
    const { prepared, bundle, readyAt } = this;
    this.headsStream = true;
    if (this.unmatched) return prepared.comm.wildcards.onWaiting(this.record.channel.tag, this.unmatched);
    if (!bundle && prepared.kind !== 'allToAllV') return this.prepareRound(readyAt);
    this.negotiation = new Negotiation(prepared, this.record, this.runner, this);
    if (bundle) this.negotiation.agreeOnCuts(bundle, readyAt);
    else this.negotiation.agreeOnCounts(readyAt);
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    // Any other error is only a cause, and the call fails with its communicator's.
    if (isSticky) graph.fail(this, error, true);
    else this.headsStream = true;
    this.giveUpBehind(error);
  }

  override aftermath(): Aftermath {
    const hasWritten = this.runner.lastRegionWritten > this.prepared.spec.send.counts.length;
    return { hasWritten, partsDone: this.bundle?.partsDone ?? 0 };
  }

  /** It must not have started. It still runs its first round, in which all ranks hear of this. */
  refuse(): void {
    this.runner.refusedBy = this.prepared.comm.job.rank;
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

  /** The host has read the slots, and will stage the rest of the objects. */
  onOverflow(spec: CallSpec): void {
    const { context, comm } = this.prepared;
    if (comm.failure) return;
    this.use(new PreparedSpec(context, comm, spec, this.prepared));
    this.plans = this.prepared.plans.forOverflow();
    this.flags = NEEDS_STAGING | SEND_STAGED | RECV_STAGED;
    this.round = 0;
    this.prepareRound(context.loop.clock.now() - this.behindMs);
  }

  onAgreed(plans: RoundPlans, startAt: number): void {
    this.plans = plans;
    if (this.runner.refusedBy === NOBODY) this.prepareRound(startAt);
    else this.failInStep(refusalOf(this.prepared, this.runner.refusedBy));
  }

  onError(error: unknown): void {
    if (!(error instanceof HcclError)) throw error;
    // Planning can fail only on a plug-in's proof, and starting a round only for lack of memory.
    if (error.code !== 'HCCL_E_PARA') return this.giveUp(error.message, { code: 'HCCL_E_OOM', diagnostic: 'EI0011' });
    this.failInStep(toRecord(error));
  }

  /** Its communicator has failed. */
  cancel(failure: ErrorRecord): void {
    this.unmatched = undefined;
    this.channel?.end(this.record);
    this.runner.cancel(() => this.fail(failure));
  }

  private use(prepared: PreparedSpec): void {
    this.prepared = prepared;
    this.runner.prepared = prepared;
  }

  private enterChannel(tag: number, timeoutMs: number): CallRecord {
    const { prepared } = this;
    this.channel = prepared.comm.channelFor(prepared.spec, tag);
    return this.channel.add(prepared, timeoutMs, this.cancel.bind(this));
  }

  /** Gives a record that only serves to name the receive until it has its own. */
  private awaitMatch(tag: number, timeoutMs: number): CallRecord {
    const { comm, spec } = this.prepared;
    const match = (peer: number): void => this.onMatched(peer, tag, timeoutMs);
    this.unmatched = { peer: spec.root, description: this.prepared, timeoutMs, match, cancel: this.cancel.bind(this) };
    comm.wildcards.add(tag, this.unmatched);
    return new PossibleReceive(comm.channels.nameOf('recv', comm.job.rank, tag), 0, this.unmatched, new Set());
  }

  private onMatched(peer: number, tag: number, timeoutMs: number): void {
    const { spec, context } = this.prepared;
    if (spec.root === ANY_PEER) context.loop.notifier.postLazily({ type: 'matched', id: this.id, peer }, 0);
    this.unmatched = undefined;
    this.use(this.prepared.from(peer));
    this.record = this.enterChannel(tag, timeoutMs);
    this.runner.record = this.record;
    if (this.headsStream) this.start();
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
      this.scaledInputs = prepared.scaleInputs(this.regions, this.plans.division, round);
      const terms = this.plans.termsOf(round);
      const dilation = terms && !this.plans.skipsPacing ? prepared.comm.dilation : 0;
      this.runner.run(plan, this.regions, startAt, terms, dilation, this.onRoundEnded.bind(this));
    } catch (error) {
      this.onError(error);
    }
  }

  private onRoundEnded(time: number): void {
    const { division } = this.plans!;
    const { refusedBy } = this.runner;
    if (refusedBy !== NOBODY) return this.failInStep(refusalOf(this.prepared, refusedBy));
    this.releaseScaledInputs();
    this.prepared.finishRound(this.regions, division, this.round);
    this.bundle?.unpack(this.round, time);
    this.round++;
    const hasOverflow = this.mayOverflow && this.prepared.overflowsIn(this.regions);
    this.mayOverflow = false;
    if (hasOverflow) this.askToStage(OVERFLOW_ROUND, time);
    else if (this.round < division.count) this.prepareRoundSoon(time);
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
    const { context, comm } = this.prepared;
    const { lateMs } = this.runner;
    const { algorithm, skipsPacing } = this.plans!;
    if (skipsPacing || (lateMs > 0 && lateMs > HOST_BOUND_SHARE * (context.loop.clock.now() - readyAt)))
      comm.markHostBound();
    if (algorithm) comm.lastAlgorithm = algorithm;
    const { name, signature } = record.description;
    context.tracer?.span('call', name, readyAt, { call: record.seq, ...signature, algorithm });
    // The record outlives the call, and a bundle's lists can be long.
    this.bundle = undefined;
    this.channel!.end(record);
    comm.onCallDone(record);
    context.loop.graph.finish(this, time);
  }

  private releaseScaledInputs(): void {
    this.scaledInputs?.release();
    this.scaledInputs = undefined;
  }

  /** Every rank fails the call at this same point, so they stay in step, and the communicator goes on. */
  private failInStep(error: ErrorRecord): void {
    this.channel!.end(this.record);
    this.fail(error);
  }

  private fail(error: ErrorRecord): void {
    const { graph } = this.prepared.context.loop;
    this.releaseScaledInputs();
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
