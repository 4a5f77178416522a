// How far each peer's clock is ahead of ours. Frames carry times, which a receiver on another machine must translate.
// As in NTP, the sample with the shortest round trip is the best.
import { type Clock, getOrInsert } from '@hccl/base';
import type { ClockSample } from '@hccl/link';
import type { Peers } from './peers.js';

/** How fast two clocks may drift apart, by which an old sample loses to a new one. */
const DRIFT = 1e-4;
const PINGS_PER_SYNC = 12;
const RESYNC_MS = 1000;
/** Two processes of one machine read its clock alike to within this. */
const SAME_CLOCK_MS = 0.01;

interface PeerClock {
  offset: number;
  best: ClockSample | undefined;
  pingsLeft: number;
  onSynced: (() => void)[];
}

/** By how much a sample may be wrong at some time. */
function uncertaintyOf({ sent, received }: ClockSample, time: number): number {
  return (received - sent) / 2 + (time - received) * DRIFT;
}

export class PeerClocks {
  private readonly clocks = new Map<number, PeerClock>();
  private readonly own: Clock;
  private sinceResyncMs = 0;

  constructor(private readonly peers: Peers) {
    this.own = peers.networking.clock;
    peers.on('ping', (from, { sent }) => peers.send(from, { type: 'pong', sent, time: this.own.now() }));
    peers.on('pong', (from, { sent, time }) => this.onPong(from, { sent, peer: time, received: this.own.now() }));
  }

  offset(rank: number): number {
    return this.clocks.get(rank)?.offset ?? 0;
  }

  learn(rank: number, sample: ClockSample): void {
    const clock = this.clockOf(rank);
    const { sent, peer, received } = sample;
    if (clock.best && uncertaintyOf(sample, received) > uncertaintyOf(clock.best, received)) return;
    clock.best = sample;
    // A sample that a shared clock could have given is taken to show one, which makes pacing on one machine exact.
    const mayBeShared = peer > sent - SAME_CLOCK_MS && peer < received + SAME_CLOCK_MS;
    clock.offset = mayBeShared ? 0 : peer - (sent + received) / 2;
  }

  /** Resolves after a burst of pings. It never does if the peer is gone, which the failure detector notices. */
  sync(rank: number): Promise<void> {
    const clock = this.clockOf(rank);
    clock.pingsLeft = PINGS_PER_SYNC;
    this.ping(rank);
    return new Promise((resolve) => clock.onSynced.push(resolve));
  }

  ping(rank: number): void {
    this.peers.send(rank, { type: 'ping', sent: this.own.now() });
  }

  /** Follows the drift of the clocks of other machines. */
  tick(elapsedMs: number): void {
    this.sinceResyncMs += elapsedMs;
    if (this.sinceResyncMs < RESYNC_MS) return;
    this.sinceResyncMs = 0;
    for (const [rank, { offset }] of this.clocks) if (offset !== 0 && !this.peers.roster.isGone(rank)) this.ping(rank);
  }

  private onPong(rank: number, sample: ClockSample): void {
    const clock = this.clockOf(rank);
    this.learn(rank, sample);
    clock.pingsLeft--;
    if (clock.pingsLeft > 0 && clock.offset !== 0) this.ping(rank);
    else for (const resolve of clock.onSynced.splice(0)) resolve();
  }

  private clockOf(rank: number): PeerClock {
    return getOrInsert(this.clocks, rank, () => ({ offset: 0, best: undefined, pingsLeft: 0, onSynced: [] }));
  }
}
