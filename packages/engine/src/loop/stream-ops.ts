// The ops that do no work, and only order others.
import type { ErrorRecord } from '@hccl/base';
import { Op, type OpGraph } from './op-graph.js';
import type { TimerQueue } from './timer-queue.js';

export class MarkOp extends Op {
  start(graph: OpGraph): void {
    graph.finish(this, this.readyAt);
  }
}

/** `synchronize` reports a sticky error, and the stream can then be used again. */
export class SyncOp extends MarkOp {
  override drop(graph: OpGraph, error: ErrorRecord): void {
    graph.fail(this, error, false);
  }
}

/** Tells the host when the work before it was due to end, however late it really ran. */
export class DeadlineOp extends Op {
  start(graph: OpGraph): void {
    graph.finish(this, this.readyAt, this.readyAt);
  }
}

/** Lets the host act when a stream has reached it. */
export class ConsultOp extends Op {
  start(graph: OpGraph): void {
    graph.askToStage(this, 0);
  }

  override onStaged(graph: OpGraph): void {
    graph.finish(this, this.readyAt);
  }
}

export class HoldOp extends Op {
  constructor(
    id: number,
    private readonly timers: TimerQueue,
    private readonly until: number,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    const end = Math.max(this.until, this.readyAt);
    this.timers.at(end, () => graph.finish(this, end));
  }
}

/** The device's compute units, in so far as a workload stands in for their work. */
export class Occupancy {
  freeAt = -Infinity;
}

export class OccupyOp extends Op {
  constructor(
    id: number,
    private readonly timers: TimerQueue,
    private readonly occupancy: Occupancy,
    private readonly ms: number,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    const end = Math.max(this.readyAt, this.occupancy.freeAt) + this.ms;
    this.occupancy.freeAt = end;
    this.timers.at(end, () => graph.finish(this, end));
  }
}

/** Holds a place in the graph for a piece of work that another op does. That op waits for it to open, and ends it. */
export class GateOp extends Op {
  isOpen = false;
  /** Called when it opens, or is dropped. */
  onChange: (() => void) | undefined;

  start(): void {
    this.isOpen = true;
    this.onChange?.();
  }

  override drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    super.drop(graph, error, isSticky);
    this.onChange?.();
  }
}
