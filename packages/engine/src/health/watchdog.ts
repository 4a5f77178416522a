// Watches calls that have stopped moving. Ranks that disagree on a call may never exchange a frame, so a stalled call
// first asks the ranks that it waits for. The longer it stalls, the more it does: it has its link checked, looks for a
// deadlock, warns, and at last times out.
import { clamp } from '@hccl/base';
import type { CallRecord } from '../comms/call-record.js';
import type { CommTable } from '../comms/comm-table.js';
import { PossibleReceive } from '../comms/wildcards.js';
import { remoteFault } from '../membership/fault.js';
import type { Membership } from '../membership/membership.js';
import { type CallId, callKey, type ControlMessageOf } from '../membership/messages.js';
import type { Census } from './census.js';
import { LinkWatch } from './link-watch.js';

const FIRST_ASK_MS = 200;
const ASK_EVERY_MS = 400;
/** Any number of calls may be waiting, and a peer that is paused must later answer all that it was asked. */
const MAX_ASKING_CALLS = 64;
const WARNING_MS = 30_000;

const FIRST_DEADLOCK_CHECK_MS = 700;
/** Later checks come after this share of the time stalled so far, within these bounds. */
const DEADLOCK_RECHECK = { share: 0.25, minMs: 600, maxMs: 10_000 };
/** A call that is past its timeout, but behind something that moves, is looked at again after that long, within these. */
const TIMEOUT_RECHECK = { minMs: 500, maxMs: 2000 };

/** One stall of one call. Times count from when it began. */
interface Stall {
  call: CallRecord;
  awaited: number[];
  asks: number;
  nextAskMs: number;
  nextDeadlockCheckMs: number;
  nextTimeoutCheckMs: number;
  hasWarned: boolean;
}

const newStall = (call: CallRecord): Stall => ({
  call,
  awaited: [],
  asks: 0,
  nextAskMs: FIRST_ASK_MS,
  nextDeadlockCheckMs: FIRST_DEADLOCK_CHECK_MS,
  nextTimeoutCheckMs: call.timeoutMs,
  hasWarned: false,
});

const describeWait = (call: CallRecord): string =>
  call instanceof PossibleReceive && call.isWildcard
    ? `no rank is left that could send to ${call.title}`
    : `${call.title} waits for it`;

export class Watchdog {
  private readonly linkWatch: LinkWatch;
  /** As of the last tick. */
  private stalls = new Map<CallRecord, Stall>();
  private readonly stalledByKey = new Map<string, CallRecord>();

  constructor(
    private readonly membership: Membership,
    private readonly comms: CommTable,
    private readonly census: Census,
  ) {
    this.linkWatch = new LinkWatch(membership, comms);
    membership.peers.on('ask', (from, { call }) => this.onAsk(from, call));
    membership.peers.on('status', (from, status) => this.onStatus(from, status));
  }

  tick(elapsedMs: number): void {
    const stalls = this.findStalls(elapsedMs);
    const overdue = stalls.filter(({ call, awaited }) => call.stalledMs >= FIRST_ASK_MS && awaited.length > 0);
    if (overdue.some((stall) => this.failIfAbandoned(stall))) return;
    this.ask(overdue);
    const links = overdue.map(({ call, awaited }) => ({ rank: awaited[0], epoch: call.channel.epoch }));
    this.linkWatch.tick(links, elapsedMs);
    for (const stall of stalls) this.escalate(stall);
  }

  private findStalls(elapsedMs: number): Stall[] {
    const before = this.stalls;
    this.stalls = new Map();
    this.stalledByKey.clear();
    for (const call of this.comms.running) {
      call.observe(elapsedMs);
      if (call.stalledMs === 0) continue;
      const stall = before.get(call) ?? newStall(call);
      stall.awaited = call.awaited();
      this.stalls.set(call, stall);
      this.stalledByKey.set(callKey(call.id), call);
    }
    return [...this.stalls.values()];
  }

  /** A rank that leaves in good order has first delivered all that it owed, so nothing more will come from it. */
  private failIfAbandoned({ call, awaited }: Stall): boolean {
    const { roster, gossip } = this.membership;
    const rank = awaited.find((each) => roster.isGone(each));
    if (rank === undefined || this.canDoWithout(call)) return false;
    const gone = roster.absenceOf(rank)!;
    const message = `rank ${rank} ${gone === 'left' ? 'has left the job' : 'is gone'}, and ${describeWait(call)}`;
    gossip.raise(remoteFault([rank], message, { gone, comm: call.channel.comm }));
    return true;
  }

  /** A receive from any rank only stops waiting for a rank that will send no more, unless that was the last. */
  private canDoWithout(call: CallRecord): boolean {
    if (!(call instanceof PossibleReceive) || call.siblings.size === 1) return false;
    call.siblings.delete(call);
    this.comms.running.delete(call);
    return true;
  }

  private ask(overdue: Stall[]): void {
    const { peers, heartbeats } = this.membership;
    const lateness = ({ call, nextAskMs }: Stall): number => call.stalledMs - nextAskMs;
    const due = overdue.filter((stall) => lateness(stall) >= 0).sort((a, b) => lateness(b) - lateness(a));
    for (const stall of due.slice(0, MAX_ASKING_CALLS)) {
      const { call, awaited } = stall;
      stall.nextAskMs = call.stalledMs + ASK_EVERY_MS;
      // Asking all would open a connection for every pair of a mesh. The first leads to the cause, and the rest take turns.
      for (const rank of new Set([awaited[0], awaited[stall.asks++ % awaited.length]])) {
        heartbeats.expect(rank);
        peers.send(rank, { type: 'ask', call: call.id });
      }
    }
  }

  private onAsk(from: number, call: CallId): void {
    const { description, wasSkipped } = this.comms.stateOf(call);
    this.membership.peers.send(from, { type: 'status', call, digest: description?.digest ?? null, closed: wasSkipped });
  }

  private onStatus(from: number, { call: id, digest, closed }: ControlMessageOf<'status'>): void {
    const call = this.stalledByKey.get(callKey(id));
    if (!call || !this.comms.running.has(call) || call.stalledMs === 0) return;
    const isWildcard = call instanceof PossibleReceive;
    const differs = digest !== null && digest !== this.comms.stateOf(id).description?.digest;
    if (differs && !isWildcard) this.census.begin(call, 'mismatch');
    else if (closed && !this.canDoWithout(call)) {
      const effect = isWildcard ? `, and ${describeWait(call)}` : ` without making ${call.title}`;
      const message = `rank ${from} destroyed the communicator${effect}`;
      this.membership.gossip.raise(remoteFault([from], message, { comm: id.comm, within: [id.comm] }));
    }
  }

  private escalate(stall: Stall): void {
    const { call } = stall;
    const { stalledMs } = call;
    // The collectives of a single communicator run in one order on all ranks, and so cannot wait for each other.
    const mayDeadlock = call.channel.pair !== null || this.comms.size > 1;
    if (stalledMs === 0) return;
    if (stalledMs >= stall.nextTimeoutCheckMs) {
      stall.nextTimeoutCheckMs = stalledMs + clamp(call.timeoutMs, TIMEOUT_RECHECK.minMs, TIMEOUT_RECHECK.maxMs);
      this.census.begin(call, 'timeout');
    } else if (stalledMs >= WARNING_MS && !stall.hasWarned) {
      stall.hasWarned = true;
      this.census.begin(call, 'warning');
    } else if (stalledMs >= stall.nextDeadlockCheckMs && mayDeadlock) {
      const { share, minMs, maxMs } = DEADLOCK_RECHECK;
      stall.nextDeadlockCheckMs = stalledMs + clamp(share * stalledMs, minMs, maxMs);
      this.census.begin(call, 'deadlock');
    }
  }
}
