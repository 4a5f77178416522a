import { now, obtain } from '@hccl/base';
import type { ClockSample } from '@hccl/link';
import type { Peers } from './peers.js';

/** How fast two clocks may drift apart, by which an old sample loses to a new one. */
const DRIFT = 1e-4;
const SYNC_PINGS = 12;

interface Clock {
  offset: number;
  best: ClockSample | undefined;
  pingsLeft: number;
  synced: (() => void)[];
}

const doubt = ({ sent, received }: ClockSample, at: number): number => (received - sent) / 2 + (at - received) * DRIFT;

/** How far each peer's clock is ahead of ours. */
export class Clocks {
  private readonly clocks = new Map<number, Clock>();

  constructor(private readonly peers: Peers) {}

  offset(rank: number): number {
    return this.clocks.get(rank)?.offset ?? 0;
  }

  /** Peers on other clocks, which need a ping now and then to follow their drift. */
  get foreign(): number[] {
    return [...this.clocks].filter(([, clock]) => clock.offset !== 0).map(([rank]) => rank);
  }

  /** Takes a sample. One that fits a shared clock is taken for one, which makes pacing on one machine exact. */
  learn(rank: number, sample: ClockSample): void {
    const clock = this.clock(rank);
    const { sent, peer, received } = sample;
    if (clock.best && doubt(sample, received) > doubt(clock.best, received)) return;
    clock.best = sample;
    clock.offset = peer > sent - 0.01 && peer < received + 0.01 ? 0 : peer - (sent + received) / 2;
  }

  onPong(rank: number, sent: number, peer: number): void {
    const clock = this.clock(rank);
    this.learn(rank, { sent, peer, received: now() });
    if (--clock.pingsLeft > 0 && clock.offset !== 0) this.ping(rank);
    else for (const resolve of clock.synced.splice(0)) resolve();
  }

  /** Resolves after a burst of pings. It never does if the peer is gone, which others notice. */
  sync(rank: number): Promise<void> {
    const clock = this.clock(rank);
    clock.pingsLeft = SYNC_PINGS;
    this.ping(rank);
    return new Promise((resolve) => clock.synced.push(resolve));
  }

  ping(rank: number): void {
    this.peers.send(rank, { type: 'ping', sent: now() });
  }

  private clock(rank: number): Clock {
    return obtain(this.clocks, rank, () => ({ offset: 0, best: undefined, pingsLeft: 0, synced: [] }));
  }
}
