// Notices silence. A rank exchanges heartbeats with a few neighbours all the time, and watches any other rank only while
// it waits for it. Shortly before the timeout it tells all ranks of its suspicion. If the suspect then answers by way of
// the others, it is alive, and only the link to it is cut.
import { clamp } from '@hccl/base';
import type { Gossip } from './gossip.js';
import type { PeerClocks } from './peer-clocks.js';
import type { Peers } from './peers.js';
import { neighboursOf } from './roster.js';

const BEATS_PER_TIMEOUT = 12;
const MAX_BEAT_MS = 2500;
/** Only neighbours beat, and a busy one may be late. Any rank answers a ping. */
const PING_AFTER_BEATS = 1.5;
/** For a beat that is late, or a rank that is slow to wake. */
const SLACK_MS = 200;
/** A suspect gets half the timeout to answer, within these bounds. */
const MIN_APPEAL_MS = 200;
const MAX_APPEAL_MS = 500;

interface Watch {
  /** Counted only while this thread runs, so that a pause of the whole machine counts against nobody. */
  silentMs: number;
  sincePingMs: number;
  isSuspected: boolean;
  /** Whether the rank has answered the suspicion. */
  isAlive: boolean;
}

/** The ranks that have been silent for the whole timeout. */
export interface Overdue {
  /** Nobody has heard from these. */
  silent: number[];
  /** The suspects that have answered by way of other ranks. */
  cutOff: number[];
}

export class Heartbeats {
  readonly beatMs: number;
  private readonly appealMs: number;
  private readonly limitMs: number;
  private readonly neighbours = new Set<number>();
  private readonly watches = new Map<number, Watch>();
  private readonly ignored = new Set<number>();
  private rosterVersion = 0;
  private sinceBeatMs = 0;

  constructor(
    private readonly peers: Peers,
    private readonly gossip: Gossip,
    private readonly clocks: PeerClocks,
    readonly timeoutMs: number,
  ) {
    this.beatMs = Math.min(MAX_BEAT_MS, timeoutMs / BEATS_PER_TIMEOUT);
    this.appealMs = clamp(timeoutMs / 2, MIN_APPEAL_MS, MAX_APPEAL_MS);
    // A pause may begin just before a beat is due, and then the silence is a beat longer than the pause.
    this.limitMs = timeoutMs + Math.max(this.appealMs, this.beatMs + SLACK_MS);
    peers.on('heard', (from) => this.onHeard(from));
    peers.on('heartbeat', (from) => this.onHeartbeat(from));
    gossip.on('alive', (_, origin) => {
      const watch = this.watches.get(origin);
      if (watch?.isSuspected) watch.isAlive = true;
    });
  }

  /** Watches this rank's neighbours among `members` from now on. */
  watchAmong(members: readonly number[]): void {
    const { peers } = this;
    for (const rank of [...neighboursOf(peers.rank, members, 1), ...neighboursOf(peers.rank, members, -1)]) {
      this.neighbours.add(rank);
      this.expect(rank);
      // The ping dials the connection that heartbeats need.
      if (!peers.connected.includes(rank)) this.clocks.ping(rank);
    }
  }

  isNeighbour(rank: number): boolean {
    return this.neighbours.has(rank);
  }

  /** Watches a rank until it is next heard. */
  expect(rank: number): void {
    const { roster } = this.peers;
    if (this.watches.has(rank) || this.ignored.has(rank) || roster.isGone(rank) || rank === roster.rank) return;
    this.watches.set(rank, { silentMs: 0, sincePingMs: 0, isSuspected: false, isAlive: false });
  }

  /** Never watches a rank again, as the connection to it is known to be cut. */
  ignore(rank: number): void {
    this.ignored.add(rank);
    this.watches.delete(rank);
  }

  /** Whether nothing is overdue from it. */
  isResponsive(rank: number): boolean {
    const silentMs = this.watches.get(rank)?.silentMs ?? 0;
    return !this.peers.roster.isGone(rank) && silentMs < this.timeoutMs / 2;
  }

  tick(elapsedMs: number): Overdue {
    const overdue: Overdue = { silent: [], cutOff: [] };
    this.followRoster();
    this.sinceBeatMs += elapsedMs;
    if (this.sinceBeatMs >= this.beatMs) this.beat();
    for (const [rank, watch] of this.watches) {
      watch.silentMs += elapsedMs;
      watch.sincePingMs += elapsedMs;
      if (watch.sincePingMs >= PING_AFTER_BEATS * this.beatMs) {
        watch.sincePingMs = 0;
        this.clocks.ping(rank);
      }
      if (!watch.isSuspected && watch.silentMs >= this.limitMs - this.appealMs) {
        watch.isSuspected = true;
        this.gossip.publish({ type: 'suspect', rank });
      } else if (watch.silentMs >= this.limitMs) (watch.isAlive ? overdue.cutOff : overdue.silent).push(rank);
    }
    return overdue;
  }

  private followRoster(): void {
    const { roster } = this.peers;
    if (roster.version === this.rosterVersion) return;
    this.rosterVersion = roster.version;
    for (const rank of this.watches.keys()) if (roster.isGone(rank)) this.watches.delete(rank);
  }

  private onHeard(rank: number): void {
    this.watches.delete(rank);
    if (this.neighbours.has(rank)) this.expect(rank);
  }

  /** On a crowded machine, waking for one beat costs nearly as much as waking for many. So a rank joins in early. */
  private onHeartbeat(from: number): void {
    this.onHeard(from);
    if (this.sinceBeatMs >= this.beatMs / 2) this.beat();
  }

  private beat(): void {
    this.sinceBeatMs = 0;
    for (const rank of this.neighbours) if (this.watches.has(rank)) this.peers.sendHeartbeat(rank);
  }
}
