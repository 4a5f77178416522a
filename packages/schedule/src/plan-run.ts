// Executes a plan's task graph: it says when each task may begin, and leaves what a task does to its caller. The engine,
// the simulator and the tests of lowering all run plans through this, so they agree on the order.
import { DOUBLE_ZERO } from '@hccl/base';
import { COLUMNS, FIRST_EDGE, NO_EDGE, type Plan, WAITS } from './plan.js';

export class PlanRun {
  /** The latest time at which a task has finished. */
  endAt = DOUBLE_ZERO;
  /** The tasks that have not finished, and one more until `start` has returned. */
  left = 0;
  /** For each task, how many others it still waits for, and the latest time at which one of them finished. */
  private readonly waits: Int32Array;
  private readonly readyTimes: Float64Array;
  /**
   * A stack of the edges that finished tasks have yet to follow, with their times. A task may finish as it begins, and
   * a chain of thousands of those would overflow the call stack.
   */
  private readonly edges: number[] = [];
  private readonly finishTimes: number[] = [];
  private depth = 0;
  private isReleasing = false;

  /** `begin` is called once for each task, which must then be finished, at once or later. */
  constructor(
    readonly plan: Plan,
    private readonly begin: (task: number) => void,
    private readonly onEnd: () => void,
  ) {
    const state = new ArrayBuffer(plan.size * (Float64Array.BYTES_PER_ELEMENT + Int32Array.BYTES_PER_ELEMENT));
    this.readyTimes = new Float64Array(state, 0, plan.size);
    this.waits = new Int32Array(state, this.readyTimes.byteLength);
  }

  /** Comes before each `start`. */
  reset(startAt: number): void {
    const { waits, readyTimes } = this;
    const { size, rows } = this.plan;
    for (let task = 0; task < size; task++) {
      waits[task] = rows[task * COLUMNS + WAITS];
      readyTimes[task] = startAt;
    }
    this.endAt = 0;
    this.left = size + 1;
  }

  start(): void {
    const { size, rows } = this.plan;
    for (let task = 0; task < size; task++) if (rows[task * COLUMNS + WAITS] === 0) this.begin(task);
    if (--this.left === 0) this.onEnd();
  }

  /** Whether all that a task waits for has finished. */
  isReady(task: number): boolean {
    return this.waits[task] === 0;
  }

  readyAt(task: number): number {
    return this.readyTimes[task];
  }

  finish(task: number, time: number): void {
    const edge = this.plan.rows[task * COLUMNS + FIRST_EDGE];
    if (time > this.endAt) this.endAt = time;
    this.left--;
    if (edge !== NO_EDGE) {
      this.edges[this.depth] = edge;
      this.finishTimes[this.depth++] = time;
    }
    if (this.isReleasing) return;
    if (edge !== NO_EDGE) this.release();
    if (this.left === 0) this.onEnd();
  }

  /** Follows the edges on the stack, depth first. */
  private release(): void {
    const { edges, finishTimes, readyTimes, waits } = this;
    const graph = this.plan.edges;
    this.isReleasing = true;
    for (let top = 0; top >= 0; top = this.depth - 1) {
      const edge = edges[top];
      const waiter = graph[edge];
      if (finishTimes[top] > readyTimes[waiter]) readyTimes[waiter] = finishTimes[top];
      if ((edges[top] = graph[edge + 1]) === NO_EDGE) this.depth = top;
      if (--waits[waiter] === 0) this.begin(waiter);
    }
    this.isReleasing = false;
  }
}
