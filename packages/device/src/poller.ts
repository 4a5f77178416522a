import { Bag, now, wasiCall } from '@hccl/cluster';

/** Work in flight that is worth polling for. */
export interface Polled {
  /** Takes in what it waits for, ahead of the event loop, and says whether any had come. Undefined if it cannot. */
  pull(): boolean | undefined;
}

/**
 * How long to keep polling after the last event. A wake-up from epoll costs three times a polled one, and may put two
 * ranks on one core, so this outlasts a peer's short pauses.
 */
const POLL_MS = 1;
/** How long pulling may keep the event loop waiting: in all, and while nothing comes. */
const [PULL_MS, EMPTY_PULL_MS] = [0.25, 0.05];
/** The same on a shared core, where the other rank's time counts too. After the second, the thread sleeps. */
const [SHARED_PULL_MS, SHARED_EMPTY_PULL_MS] = [1, 0.3];
/** A thread that keeps the core this long is computing, and only one that sleeps can take the core back from it. */
const HOGGED_MS = 1;
/** How long polling then rests. It doubles for as long as the core stays hogged. */
const [LEAST_REST_MS, MOST_REST_MS] = [10, 1000];

/** Decides how long the device thread looks for events before it sleeps, and does the looking. */
export class Poller {
  readonly polled = new Bag<Polled>();
  /** Whether another rank needs this core between looks. */
  sharesCore = false;
  private yieldCore: (() => number) | undefined;
  private lastEvent = 0;
  private restUntil = 0;
  private restMs = 0;

  constructor(private readonly memory: WebAssembly.Memory) {}

  /** Gives whether there is anything to poll for. */
  onEvent(): boolean {
    return this.polled.size > 0 && (this.lastEvent = now()) >= this.restUntil;
  }

  /** Pulls for a while, if there is just one thing to wait for. Gives whether to go on after the event loop's turn. */
  poll(): boolean {
    if (this.sharesCore) return this.pullInTurns();
    const end = now() + PULL_MS;
    for (let came = this.polled.only?.pull(); came !== undefined; came = this.polled.only?.pull()) {
      const time = came ? this.lastEvent : now();
      if (time > end || time > this.lastEvent + EMPTY_PULL_MS) break;
    }
    return this.polled.size > 0 && now() - this.lastEvent < POLL_MS;
  }

  private pullInTurns(): boolean {
    const end = now() + SHARED_PULL_MS;
    for (let came = this.polled.only?.pull(); came !== undefined; came = this.polled.only?.pull()) {
      const time = now();
      if (time < this.restUntil || time > this.lastEvent + SHARED_EMPTY_PULL_MS) return false;
      if (time > end) return true;
      if (came) continue;
      (this.yieldCore ??= wasiCall('sched_yield', this.memory))?.();
      if (now() - time > HOGGED_MS) this.rest(time);
    }
    return false;
  }

  private rest(hoggedAt: number): void {
    const again = hoggedAt < this.restUntil + this.restMs;
    this.restMs = again ? Math.min(2 * this.restMs, MOST_REST_MS) : LEAST_REST_MS;
    this.restUntil = now() + this.restMs;
  }
}
