// Answers a census for this rank, and passes other ranks' answers back towards the one that asked.
import type { CommTable } from '../comms/comm-table.js';
import type { Membership } from '../membership/membership.js';
import type { Answer, CallId, CensusPurpose, ControlMessageOf } from '../membership/messages.js';

/** How long a census waits for answers. */
export const CENSUS_MS = 1000;

/** What the engine cannot tell from its communicators. */
export interface RankActivity {
  /** Whether a kernel or a copy is under way. */
  isWorking(): boolean;
  /** Resolves once the host has looked at its event loop; never, while it is busy. */
  isHostIdle(): Promise<boolean>;
}

export class CensusAnswers {
  /** Censuses of a mismatch, which want to hear again once this rank has made the call. */
  private owed: { id: string; call: CallId; leftMs: number }[] = [];

  constructor(
    private readonly membership: Membership,
    private readonly comms: CommTable,
    private readonly activity: RankActivity,
    /** Takes an answer to a census that this rank began. */
    private readonly onAnswer: (id: string, answer: Answer) => void,
  ) {
    membership.gossip.on('census', ({ call, purpose }, _, id) => this.onCensus(id, call, purpose));
    membership.peers.on('answer', (_, message) => this.passBack(message));
  }

  tick(elapsedMs: number): void {
    for (const debt of this.owed.splice(0)) {
      debt.leftMs -= elapsedMs;
      if (this.hasMade(debt.call)) this.answer(debt.id, debt.call, false);
      else if (debt.leftMs > 0) this.owed.push(debt);
    }
  }

  private hasMade(call: CallId): boolean {
    return this.comms.stateOf(call).description !== undefined;
  }

  private onCensus(id: string, call: CallId, purpose: CensusPurpose): void {
    if (purpose === 'mismatch' && !this.hasMade(call)) this.owed.push({ id, call, leftMs: CENSUS_MS });
    if (purpose === 'deadlock') void this.activity.isHostIdle().then((idle) => this.answer(id, call, idle));
    else this.answer(id, call, false);
  }

  private answer(id: string, call: CallId, idle: boolean): void {
    const { comms } = this;
    const { description, hasStarted } = comms.stateOf(call);
    const stalled = [...comms.running].filter((each) => each.stalledMs > 0);
    const stalls = stalled.map((each) => ({ call: each.id, title: each.title, awaited: each.awaited() }));
    const answer: Answer = {
      rank: this.membership.roster.rank,
      signature: description?.signature ?? null,
      started: hasStarted,
      stalls: stalls.filter(({ awaited }) => awaited.length > 0),
      channels: comms.startedCalls(),
      moving: this.activity.isWorking() || stalled.length < comms.running.size,
      idle,
      progress: comms.progress,
    };
    this.passBack({ type: 'answer', id, answer });
  }

  private passBack(message: ControlMessageOf<'answer'>): void {
    const { peers, gossip } = this.membership;
    const next = gossip.wayBack(message.id);
    if (next === undefined || next === peers.rank) this.onAnswer(message.id, message.answer);
    else peers.send(next, message);
  }
}
