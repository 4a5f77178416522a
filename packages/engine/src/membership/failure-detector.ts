import { setTimeout as sleep } from 'node:timers/promises';
import { ascending, nameRanks, seconds } from '@hccl/base';
import { DialError, findShortage } from '@hccl/link';
import type { Clocks } from './clocks.js';
import { type Absence, type Fault, remoteFault, shortageFault } from './fault.js';
import type { Gossip } from './gossip.js';
import type { Peers } from './peers.js';

const PROBE_MS = 600;
/** How long a closed connection waits for news of a cause, so that a rank that only gave up is not blamed. */
const CAUSE_MS = 150;
/** Only neighbours beat, and a busy one may be late. Any rank answers a ping. */
const PING_AFTER_BEATS = 1.5;
const BEATS_PER_TIMEOUT = 12;
const LONGEST_BEAT_MS = 2500;
/** For a beat that is late, or a rank that is slow to wake. */
const SLACK_MS = 200;

export interface MonitorOwner {
  raise(fault: Fault, id?: string): void;
  /** The live epochs that hold a rank besides this one. */
  epochsWith(rank: number): number[];
  /** Whether a communicator of the epoch still works and holds the rank. */
  needs(rank: number, epoch: number): boolean;
}

interface Watch {
  /** Counted only while this thread runs, so that a pause of the whole machine counts against nobody. */
  silentMs: number;
  sincePingMs: number;
  suspected: boolean;
  /** It has answered by way of other ranks, so only the link is at fault. */
  heardOf: boolean;
}

/** The ranks 1, 2, 4... places on among `members`. With those that pick this rank, no one death divides them. */
export function neighboursOf(rank: number, members: readonly number[], direction: 1 | -1): number[] {
  const neighbours: number[] = [];
  const at = members.indexOf(rank) + members.length;
  for (let distance = 1; distance < members.length; distance *= 2)
    neighbours.push(members[(at + direction * distance) % members.length]);
  return neighbours;
}

/** Finds out which ranks are dead, frozen or cut off. */
export class Monitor {
  readonly gone = new Map<number, Absence>();
  readonly beatMs: number;
  private readonly neighbours = new Set<number>();
  private readonly watches = new Map<number, Watch>();
  private readonly probing = new Set<number>();
  private readonly cut = new Set<number>();
  private readonly dialErrors = new Map<number, DialError>();
  private sinceBeatMs = 0;
  private sinceSyncMs = 0;

  constructor(
    private readonly peers: Peers,
    private readonly gossip: Gossip,
    private readonly clocks: Clocks,
    readonly timeoutMs: number,
    private readonly owner: MonitorOwner,
  ) {
    this.beatMs = Math.min(LONGEST_BEAT_MS, timeoutMs / BEATS_PER_TIMEOUT);
  }

  /** Watches this rank's neighbours among `members` from now on. */
  watchAmong(members: readonly number[]): void {
    for (const rank of [...neighboursOf(this.peers.rank, members, 1), ...neighboursOf(this.peers.rank, members, -1)]) {
      this.neighbours.add(rank);
      this.expect(rank);
      if (!this.peers.connected.includes(rank)) this.clocks.ping(rank);
    }
  }

  /** Watches a rank until it is next heard. */
  expect(rank: number): void {
    if (this.watches.has(rank) || this.gone.has(rank) || this.cut.has(rank) || rank === this.peers.rank) return;
    this.watches.set(rank, { silentMs: 0, sincePingMs: 0, suspected: false, heardOf: false });
  }

  /** Whether nothing is overdue from it. */
  responsive(rank: number): boolean {
    return !this.gone.has(rank) && (this.watches.get(rank)?.silentMs ?? 0) < this.timeoutMs / 2;
  }

  heard(rank: number): void {
    this.watches.delete(rank);
    if (this.neighbours.has(rank)) this.expect(rank);
  }

  /** Joins in early, so that beats come in bursts: on a crowded machine, one by itself costs several times as much. */
  onBeat(from: number): void {
    this.heard(from);
    if (this.sinceBeatMs >= this.beatMs / 2) this.beat();
  }

  heardOf(rank: number): void {
    const watch = this.watches.get(rank);
    if (watch?.suspected) watch.heardOf = true;
  }

  /** Some rank cannot reach this one. */
  onSuspected(): void {
    const shortage = findShortage();
    if (shortage) this.declareShortage(shortage);
    else this.gossip.publish({ type: 'alive' });
  }

  markGone(rank: number, how: Absence): void {
    if (rank === this.peers.rank || this.gone.has(rank)) return;
    this.gone.set(rank, how);
    this.watches.delete(rank);
  }

  tick(elapsedMs: number): void {
    const graceMs = Math.max(200, Math.min(500, this.timeoutMs / 2));
    // A pause may begin just before a beat is due, and then the silence is a beat longer than the pause.
    const limitMs = this.timeoutMs + Math.max(graceMs, this.beatMs + SLACK_MS);
    const silent: number[] = [];
    if ((this.sinceBeatMs += elapsedMs) >= this.beatMs) this.beat();
    for (const [rank, watch] of this.watches) {
      watch.silentMs += elapsedMs;
      if ((watch.sincePingMs += elapsedMs) >= PING_AFTER_BEATS * this.beatMs) {
        watch.sincePingMs = 0;
        this.clocks.ping(rank);
      }
      if (watch.silentMs >= limitMs - graceMs && !watch.suspected) {
        watch.suspected = true;
        this.gossip.publish({ type: 'suspect', rank });
      } else if (watch.silentMs >= limitMs) {
        if (watch.heardOf)
          this.declareCut(rank, `nothing has crossed it for ${seconds(this.timeoutMs)}, though both are alive`);
        else silent.push(rank);
      }
    }
    if (silent.length > 0)
      this.declareSilent(silent, `no heartbeat for ${seconds(this.timeoutMs)} (HCCL_HEARTBEAT_TIMEOUT)`);
    if ((this.sinceSyncMs += elapsedMs) < 1000) return;
    this.sinceSyncMs = 0;
    for (const rank of this.clocks.foreign) if (!this.gone.has(rank)) this.clocks.ping(rank);
  }

  /** A control connection has closed, or could not be opened. */
  onDown(rank: number, error: DialError | undefined): void {
    if (error?.kind === 'local') return this.declareShortage(error.message);
    if (error) this.dialErrors.set(rank, error);
    // No answer says nothing yet: the heartbeat timeout decides.
    if (error?.kind === 'unreachable') return;
    if (this.neighbours.has(rank)) void this.investigate(rank, error);
    // It may have left in good order, with no connection to say so on. That matters only if a call awaits it.
    else if (error && error.kind !== 'dropped') this.markGone(rank, 'dead');
  }

  /** Finds out why a connection failed. With an epoch, it was a link of that epoch. */
  async investigate(rank: number, error: Error | undefined, epoch?: number): Promise<void> {
    const matters = (): boolean => !this.gone.has(rank) && (epoch === undefined || this.owner.needs(rank, epoch));
    if (!matters()) return;
    if (error instanceof DialError && error.kind === 'local') return this.declareShortage(error.message);
    if (this.probing.has(rank)) return;
    this.probing.add(rank);
    const [failure] = await Promise.all([
      this.peers.probe(rank, PROBE_MS).catch((each: DialError) => each),
      sleep(CAUSE_MS),
    ]);
    // Something there accepts connections and hangs up. If that is a rank with no descriptors left, it can say so.
    if (failure?.kind === 'dropped' && matters()) {
      this.gossip.publish({ type: 'suspect', rank });
      await sleep(PROBE_MS);
    }
    this.probing.delete(rank);
    if (!matters()) return;
    if (failure?.kind === 'local') return this.declareShortage(failure.message);
    const dial = error instanceof DialError ? this.peers.describeDial(rank, error) : undefined;
    if (!failure) return this.declareCut(rank, dial ?? error?.message ?? 'the connection closed', epoch);
    if (failure.kind === 'unreachable' || failure.kind === 'dropped')
      return this.declareSilent([rank], dial ?? 'its connection closed');
    this.declareDead(rank);
  }

  declareDead(rank: number): void {
    this.owner.raise(
      remoteFault([rank], `rank ${rank} is gone: its process was killed or has exited`, { gone: 'dead' }),
      `dead ${rank}`,
    );
  }

  /** The higher end sits out a shrink, since one with both ends would fail again. */
  declareCut(rank: number, detail: string, epoch?: number): void {
    const ends = ascending([this.peers.rank, rank]);
    if (epoch === undefined) this.cut.add(rank);
    if (epoch === undefined) this.watches.delete(rank);
    const within = epoch === undefined ? this.owner.epochsWith(rank) : [epoch];
    const message = `the link between rank ${ends[0]} and rank ${ends[1]} is cut: ${detail}`;
    this.owner.raise(remoteFault(ends, message, { within, excludes: [ends[1]], diagnostic: 'EI0013' }));
  }

  private declareShortage(shortage: string): void {
    this.owner.raise(shortageFault(this.peers.rank, shortage), `shortage ${this.peers.rank}`);
  }

  private beat(): void {
    this.sinceBeatMs = 0;
    for (const rank of this.neighbours) if (this.watches.has(rank)) this.peers.beat(rank);
  }

  private declareSilent(ranks: number[], detail: string): void {
    const error = this.dialErrors.get(ranks[0]);
    const dial = error && !detail.includes('cannot connect') ? `; ${this.peers.describeDial(ranks[0], error)}` : '';
    const message = `${nameRanks(ranks)} stopped answering, frozen or cut off: ${detail}${dial}`;
    this.owner.raise(remoteFault(ascending(ranks), message, { gone: 'silent', diagnostic: 'EI0002' }));
  }
}
