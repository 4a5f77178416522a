// Executes a plan's task graph: it says when each task may begin, and leaves what a task does to its caller. The engine,
// the simulator and the tests of lowering all run plans through this, so they agree on the order.
import type { Plan, Task } from './plan.js';

export class PlanRun {
  /** The latest time at which a task has finished. */
  endAt = 0;
  /** The tasks that have not finished, and one more until `start` has returned. */
  left = 0;
  /** For each task, how many others it still waits for, and the latest time at which one of them finished. */
  private readonly waits: number[];
  private readonly readyTimes: Float64Array;
  /**
   * A stack of the finished tasks whose successors are being released, with their times and how far each has got. A task
   * may finish as it begins, and a chain of thousands of those would overflow the call stack.
   */
  private readonly finished: Task[] = [];
  private readonly finishTimes: number[] = [];
  private readonly released: number[] = [];
  private isReleasing = false;

  /** `begin` is called once for each task, which must then be finished, at once or later. */
  constructor(
    readonly plan: Plan,
    private readonly begin: (task: Task) => void,
    private readonly onEnd: () => void,
  ) {
    this.waits = plan.waits.slice();
    this.readyTimes = new Float64Array(plan.tasks.length);
  }

  /** Comes before each `start`. */
  reset(startAt: number): void {
    const { plan, waits, readyTimes } = this;
    for (let i = 0; i < waits.length; i++) {
      waits[i] = plan.waits[i];
      readyTimes[i] = startAt;
    }
    this.endAt = 0;
    this.left = waits.length + 1;
  }

  start(): void {
    const { tasks, first } = this.plan;
    for (const index of first) this.begin(tasks[index]);
    if (--this.left === 0) this.onEnd();
  }

  /** Whether all that a task waits for has finished. */
  isReady(task: Task): boolean {
    return this.waits[task.index] === 0;
  }

  readyAt(task: Task): number {
    return this.readyTimes[task.index];
  }

  finish(task: Task, time: number): void {
    if (time > this.endAt) this.endAt = time;
    this.left--;
    this.finished.push(task);
    this.finishTimes.push(time);
    this.released.push(0);
    if (this.isReleasing) return;
    this.isReleasing = true;
    while (this.finished.length > 0) this.releaseNext();
    this.isReleasing = false;
    if (this.left === 0) this.onEnd();
  }

  /** Takes one step, depth first. */
  private releaseNext(): void {
    const { finished, finishTimes, released, readyTimes } = this;
    const top = finished.length - 1;
    const { next } = finished[top];
    if (released[top] === next.length) {
      finished.pop();
      finishTimes.pop();
      released.pop();
      return;
    }
    const index = next[released[top]++];
    if (finishTimes[top] > readyTimes[index]) readyTimes[index] = finishTimes[top];
    if (--this.waits[index] === 0) this.begin(this.plan.tasks[index]);
  }
}
