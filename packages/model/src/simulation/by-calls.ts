// The model for workloads with too many chunks: a call is one flow. It begins when its last rank is ready, goes at the
// speed that the calls beside it leave it, and ends on all its ranks at once.
import type { SimulatedClock } from '@hccl/planner';
import type { PlacedCall } from './call-table.js';
import type { CallModel, JoinCall } from './execution.js';
import { type Flow, Sharing } from './sharing.js';

/** Speeds are worked out this much after a change, so that all changes of one instant are taken together. */
const SETTLE_MS = 1e-6;

interface TimedFlow extends Flow {
  /** The share of it that was left at `since`, and how long all of it would take at its speed since then. */
  left: number;
  since: number;
  totalMs: number;
  endAt: number;
  onEnd(): void;
}

export class ByCalls implements CallModel {
  private readonly sharing = new Sharing<TimedFlow>();
  private isSettling = false;

  constructor(private readonly clock: SimulatedClock) {}

  open(call: PlacedCall, onDone: (position: number) => void): JoinCall {
    const joined: number[] = [];
    let hasEnded = false;
    const onEnd = (): void => {
      hasEnded = true;
      for (const position of joined) onDone(position);
    };
    return (position) => {
      if (hasEnded) return this.clock.at(this.clock.now, () => onDone(position));
      joined.push(position);
      if (call.isEager ? position === 0 : joined.length === call.ranks.length) this.start(call, onEnd);
    };
  }

  private start(call: PlacedCall, onEnd: () => void): void {
    const totalMs = call.shape.aloneMs;
    const flow = { call, boundMs: totalMs, left: 1, since: this.clock.now, totalMs, endAt: totalMs, onEnd };
    this.sharing.add(flow);
    this.settleSoon();
    this.schedule(flow);
  }

  private schedule(flow: TimedFlow): void {
    const endAt = flow.since + flow.left * flow.totalMs;
    flow.endAt = endAt;
    this.clock.at(Math.max(endAt, this.clock.now), () => flow.endAt === endAt && this.end(flow));
  }

  private end(flow: TimedFlow): void {
    flow.endAt = NaN;
    this.sharing.remove(flow);
    this.settleSoon();
    flow.onEnd();
  }

  private settleSoon(): void {
    if (this.isSettling || this.sharing.unsettled.size === 0) return;
    this.isSettling = true;
    this.clock.at(this.clock.now + SETTLE_MS, this.settle.bind(this, this.clock.now));
  }

  private settle(changedAt: number): void {
    this.isSettling = false;
    for (const flow of this.sharing.settle()) {
      const totalMs = this.sharing.timeMsOf(flow);
      if (totalMs === flow.totalMs) continue;
      const time = Math.max(flow.since, changedAt);
      flow.left -= (time - flow.since) / flow.totalMs;
      flow.since = time;
      flow.totalMs = totalMs;
      this.schedule(flow);
    }
  }
}
