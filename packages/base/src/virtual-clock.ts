// Virtual time, on which tests run whole jobs in one process. It jumps from one event to the next, so a timeout of
// minutes costs nothing, and the same events always come in the same order.
import type { Clock, Timer } from './clock.js';
import { TimeHeap } from './time-heap.js';

/** Any time will do but 0, which stands for "not paced" in frames. */
const START_MS = 1000;

/** Lets promises and Node's streams finish what the last event began. */
const settle = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** The time that all the virtual processes of a test share. */
export class Timeline {
  now = START_MS;
  private readonly events = new TimeHeap<{ action: (() => void) | undefined }>();

  at(time: number, action: () => void): Timer {
    const event: { action: (() => void) | undefined } = { action };
    this.events.push(Math.max(time, this.now), event);
    return { cancel: () => (event.action = undefined) };
  }

  /** Runs events until `isDone`. Gives false if nothing is left to happen before that, or if `limitMs` passes. */
  async run(isDone: () => boolean, limitMs: number): Promise<boolean> {
    const end = this.now + limitMs;
    await settle();
    while (!isDone()) {
      if (this.events.nextTime > end) return false;
      this.now = this.events.nextTime;
      const { action } = this.events.pop();
      if (!action) continue;
      action();
      await settle();
    }
    return true;
  }
}

/** The clock of one virtual process. Nothing happens in that process but through it, so pausing it pauses the process. */
export class VirtualClock implements Clock {
  /** What has fallen due during a pause. Undefined while it runs. */
  private overdue: (() => void)[] | undefined;

  /** `aheadMs` stands for another machine, whose clock shows another time. */
  constructor(
    private readonly timeline: Timeline,
    private readonly aheadMs: number = 0,
  ) {}

  now(): number {
    return this.timeline.now + this.aheadMs;
  }

  after(delayMs: number, action: () => void): Timer {
    let isCancelled = false;
    const fire = (): void => {
      if (isCancelled) return;
      if (this.overdue) this.overdue.push(fire);
      else action();
    };
    const event = this.timeline.at(this.timeline.now + delayMs, fire);
    return {
      cancel(): void {
        isCancelled = true;
        event.cancel();
      },
    };
  }

  at(time: number, action: () => void): Timer {
    // Rounding could leave the clock just short of `time`, and the caller would then set the same timer for ever.
    const roundingMs = 4 * Number.EPSILON * Math.max(Math.abs(time), this.timeline.now);
    return this.after(time - this.now() + roundingMs, action);
  }

  afterInput(action: () => void): Timer {
    return this.after(0, action);
  }

  pause(): void {
    this.overdue ??= [];
  }

  resume(): void {
    for (const fire of this.overdue ?? []) this.timeline.at(this.timeline.now, fire);
    this.overdue = undefined;
  }
}
