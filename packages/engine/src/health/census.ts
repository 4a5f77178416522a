import { ascending, type Log, nameRanks, range, seconds } from '@hccl/base';
import type { Monitor } from '../membership/failure-detector.js';
import { disagreement, type FatalError, type Fault } from '../membership/fault.js';
import type { Gossip } from '../membership/gossip.js';
import { type Answer, type CallId, callKey, type Message, type News } from '../membership/messages.js';
import type { Peers } from '../membership/peers.js';
import type { Facts } from '../spec.js';
import type { ActiveCall, EngineView } from './view.js';
import { type Answers, culprits, cycleFrom, deadlocked, heldByLinks, reachable } from './wait-graph.js';

type Purpose = (News & { type: 'census' })['purpose'];

interface Inquiry {
  call: ActiveCall;
  purpose: Purpose;
  answers: Map<number, Answer>;
  ageMs: number;
}

const CENSUS_MS = 1000;
/** Long enough for any frame that was in flight during the first count to show up as progress in the second. */
const RECOUNT_MS = 500;
/** Of one purpose at a time, since each answer lists every stalled call. */
const MOST_INQUIRIES = 4;
/** How long ranks may wait for each other, with other work pending, before a warning. */
const CYCLE_WARNING_MS = 5000;

const keyOf = (purpose: Purpose, call: CallId): string =>
  purpose === 'deadlock' ? purpose : `${purpose} ${callKey(call)}`;

/** Asks every rank what it is doing, to find who is really at fault for a call that cannot end. */
export class Census {
  private readonly inquiries = new Map<string, Inquiry>();
  /** For how much longer each question is being asked by some rank, so that others need not ask it too. */
  private readonly asked = new Map<string, number>();
  /** Censuses that want to hear again once this rank has made the call. */
  private owed: { id: string; call: CallId; leftMs: number }[] = [];
  private lastWarning = '';
  private lastDeadlock: { snapshot: string; ageMs: number } | undefined;

  constructor(
    private readonly peers: Peers,
    private readonly gossip: Gossip,
    private readonly monitor: Monitor,
    private readonly engine: EngineView,
    private readonly log: Log,
    private readonly raise: (fault: Fault) => void,
  ) {}

  begin(call: ActiveCall, purpose: Purpose): void {
    // Each rank wants its own warning. Of its many calls that may come to one point together, one speaks for all.
    const own = [...this.inquiries.values()].filter((inquiry) => inquiry.purpose === purpose);
    if (own.length >= (purpose === 'warning' ? 1 : MOST_INQUIRIES)) return;
    if (purpose !== 'warning' && this.asked.has(keyOf(purpose, call.callId))) return;
    const id = this.gossip.newId();
    this.inquiries.set(id, { call, purpose, answers: new Map(), ageMs: 0 });
    this.gossip.publish({ type: 'census', call: call.callId, purpose }, id);
  }

  onCensus(id: string, call: CallId, purpose: Purpose, origin: number): void {
    // The asker is first to be free again, so that the second count of a deadlock is also its own.
    const holdMs = purpose !== 'deadlock' ? 1.5 * CENSUS_MS : origin === this.peers.rank ? RECOUNT_MS : CENSUS_MS;
    this.asked.set(keyOf(purpose, call), holdMs);
    if (purpose === 'deadlock') return void this.engine.hostIsIdle().then((idle) => this.answer(id, call, idle));
    if (!this.answer(id, call, false).signature && purpose === 'mismatch')
      this.owed.push({ id, call, leftMs: CENSUS_MS });
  }

  onAnswer(message: Message & { type: 'answer' }): void {
    const next = this.gossip.wayBack(message.id);
    if (next !== undefined && next !== this.peers.rank) return this.peers.send(next, message);
    const inquiry = this.inquiries.get(message.id);
    inquiry?.answers.set(message.answer.rank, message.answer);
    if (inquiry && this.isComplete(inquiry)) this.conclude(message.id, inquiry);
  }

  tick(elapsedMs: number): void {
    for (const [key, leftMs] of this.asked) {
      if (leftMs > elapsedMs) this.asked.set(key, leftMs - elapsedMs);
      else this.asked.delete(key);
    }
    this.owed = this.owed.filter((debt) => {
      if (!this.engine.stateOf(debt.call).signature) return (debt.leftMs -= elapsedMs) > 0;
      this.answer(debt.id, debt.call, false);
      return false;
    });
    if (this.lastDeadlock) this.lastDeadlock.ageMs += elapsedMs;
    for (const [id, inquiry] of this.inquiries)
      if ((inquiry.ageMs += elapsedMs) >= CENSUS_MS) this.conclude(id, inquiry);
  }

  private answer(id: string, call: CallId, idle: boolean): Answer {
    const { engine } = this;
    const { signature = null, started } = engine.stateOf(call);
    const stalled = engine.active.filter(
      (each) => !each.paced && each.stall?.progress === each.progress && each.stall.ms > 0,
    );
    const answer = {
      rank: this.peers.rank,
      signature,
      started,
      stalls: stalled
        .map((each) => ({ call: each.callId, title: each.title, awaited: each.awaited() }))
        .filter(({ awaited }) => awaited.length > 0),
      channels: engine.startedCalls(),
      moving: engine.working || stalled.length < engine.active.length,
      idle,
      progress: engine.progress,
    };
    this.onAnswer({ type: 'answer', id, answer });
    return answer;
  }

  private isComplete({ call, purpose, answers }: Inquiry): boolean {
    const heard = (rank: number): boolean =>
      this.monitor.gone.has(rank) ||
      (purpose === 'mismatch' ? Boolean(answers.get(rank)?.signature) : answers.has(rank));
    return (purpose === 'mismatch' ? call.members : range(this.peers.addresses.length)).every(heard);
  }

  private conclude(id: string, { call, purpose, answers }: Inquiry): void {
    this.inquiries.delete(id);
    if (!this.engine.active.includes(call)) return;
    const error =
      purpose === 'mismatch'
        ? mismatchIn(call, answers)
        : purpose === 'deadlock'
          ? this.deadlockIn(call, answers)
          : this.absenceIn(call, answers, purpose);
    if (!error) return;
    const excludes = error.code === 'HCCL_E_TIMEOUT' ? error.ranks : [];
    this.raise({
      ...error,
      comm: purpose === 'deadlock' ? null : call.callId.comm,
      within: [call.epoch],
      excludes,
      gone: null,
    });
  }

  private deadlockIn(call: ActiveCall, answers: Answers): FatalError | undefined {
    const stuck = deadlocked(answers);
    if (stuck.length === 0) this.warnOfCycle(call, answers);
    const snapshot = snapshotOf(answers, stuck);
    if (stuck.length === 0 || this.lastDeadlock?.snapshot !== snapshot) this.lastDeadlock = { snapshot, ageMs: 0 };
    return this.lastDeadlock.ageMs >= RECOUNT_MS ? cycleError(answers, stuck[0]) : undefined;
  }

  /** A host with a timer or a socket pending may yet make the call that ends a cycle, so only its timeout can fail it. */
  private warnOfCycle({ stall, timeoutMs }: ActiveCall, answers: Answers): void {
    if (!stall || stall.ms < Math.min(CYCLE_WARNING_MS, timeoutMs / 2)) return;
    const waiting = deadlocked(new Map([...answers].map(([rank, answer]) => [rank, { ...answer, idle: true }])));
    const busy = waiting.filter((rank) => !answers.get(rank)!.idle);
    const snapshot = snapshotOf(answers, waiting);
    if (busy.length === 0 || snapshot === this.lastWarning) return;
    this.lastWarning = snapshot;
    this.log(
      'warn',
      `for ${seconds(stall.ms)}, ${describeCycle(answers, cycleFrom(answers, waiting[0]))}. Unless other work that is ` +
        `pending on ${nameRanks(busy)} ends that, the calls fail at their timeout (HCCL_EXEC_TIMEOUT)`,
    );
  }

  private absenceIn(call: ActiveCall, answers: Answers, purpose: Purpose): FatalError | undefined {
    const waitedMs = call.stall?.ms ?? 0;
    if (waitedMs === 0) return undefined;
    const absent = call.members.filter((rank) => !answers.get(rank)?.started);
    const chain = reachable(answers, call.awaited());
    if (absent.length === 0 && chain.some((rank) => answers.get(rank)?.moving)) return undefined;
    const ends = culprits(answers, absent);
    const ranks = ends.length > 0 ? ends : absent.length > 0 ? absent : ascending(call.awaited());
    const others = absent.filter((rank) => !ranks.includes(rank));
    const state =
      absent.length === 0
        ? 'made it, but no data has come'
        : ranks.some((rank) => absent.includes(rank))
          ? 'not made it'
          : 'stalled elsewhere';
    const cause = `${nameRanks(ranks)} ${ranks.length > 1 ? 'have' : 'has'} ${state}${others.length > 0 ? `, which holds up ${nameRanks(others)}` : ''}`;
    if (purpose === 'warning') return void this.log('warn', `${call.title} has waited ${seconds(waitedMs)}: ${cause}`);
    if (absent.length > 0 && ends.length === 0) {
      const held = heldByLinks(answers);
      if (!reachable(answers, absent).some((rank) => held.has(rank))) return cycleError(answers, absent[0]);
    }
    const message = `${call.title} timed out after ${seconds(call.timeoutMs)} (HCCL_EXEC_TIMEOUT, or the call's timeoutMs): ${cause}`;
    return { code: 'HCCL_E_TIMEOUT', diagnostic: 'EI0002', message, ranks };
  }
}

function mismatchIn(call: ActiveCall, answers: Answers): FatalError | undefined {
  const signatures = new Map<number, Facts>();
  for (const rank of call.members) {
    const signature = answers.get(rank)?.signature;
    if (signature) signatures.set(rank, signature);
  }
  const subject = call.title.replace(/ \(\w+\)$/, '');
  // The other side may have made so many calls since that it no longer has this one on record.
  const vague = {
    code: 'HCCL_E_PARA' as const,
    diagnostic: 'EI0005',
    message: `ranks disagree on ${call.title}`,
    ranks: ascending(call.members),
  };
  return disagreement(subject, signatures) ?? (call.callId.pair ? vague : undefined);
}

const snapshotOf = (answers: Answers, ranks: number[]): string =>
  ranks.map((rank) => `${rank}:${answers.get(rank)!.progress}`).join();

function describeCycle(answers: Answers, cycle: number[]): string {
  const links = cycle.map(
    (rank, i) =>
      `rank ${rank} waits for rank ${cycle[(i + 1) % cycle.length]} in ${answers.get(rank)!.stalls[0].title}`,
  );
  return links.join(', and ');
}

function cycleError(answers: Answers, from: number): FatalError {
  const cycle = cycleFrom(answers, from);
  const advice = 'Put the sends and receives in one batchSendRecv, or start them all before awaiting any';
  return {
    code: 'HCCL_E_PARA',
    diagnostic: null,
    message: `deadlock: ${describeCycle(answers, cycle)}. ${advice}`,
    ranks: ascending(cycle),
  };
}
