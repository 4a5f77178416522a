// The deadlines of pacing. There can be thousands, so they share one timer of the clock.
import { type Clock, TimeHeap, type Timer } from '@hccl/base';

/** Runs actions at absolute times, in order, and never early. */
export class TimerQueue {
  /** How many actions wait. */
  size = 0;
  private readonly heap = new TimeHeap<(time: number) => void>();
  private timer: Timer | undefined;
  private armedFor = Infinity;

  /** `onDue` is called when something is due, and must call `runDue`. */
  constructor(
    private readonly clock: Clock,
    private readonly onDue: () => void,
  ) {}

  at(time: number, action: (time: number) => void): void {
    this.size++;
    this.heap.push(time, action);
  }

  /** Runs all actions whose time has come, and says whether there were any. */
  runDue(): boolean {
    const { heap, clock } = this;
    let hasRun = false;
    while (this.size > 0 && heap.nextTime <= clock.now()) {
      const time = heap.nextTime;
      this.size--;
      heap.pop()(time);
      hasRun = true;
    }
    return hasRun;
  }

  /** Makes sure of a wake-up for the earliest action. */
  arm(): void {
    const time = this.heap.nextTime;
    if (time >= this.armedFor) return;
    this.timer?.cancel();
    this.armedFor = time;
    this.timer = this.clock.at(time, this.fire);
  }

  private readonly fire = (): void => {
    this.timer = undefined;
    this.armedFor = Infinity;
    this.onDue();
  };
}
