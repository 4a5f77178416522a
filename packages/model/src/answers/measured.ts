// What a profiler measured for a step and its calls, beside what the simulation gives for the same calls.
import { groupBy, largest, median } from '@hccl/base';
import { isCompute, isSend, labelOf, type MeasuredStep } from '@hccl/workload';
import { bytesOfCall } from '../simulation/call-table.js';
import type { SimulatedStep } from '../simulation/step.js';

/** The calls of one collective, group and size. The times are medians over those calls. */
export interface MeasuredKind {
  collective: string;
  group: string;
  bytes: number;
  count: number;
  measuredUs: number;
  /** Whether that is the time in which data moved, or the shortest that the call took on a traced rank. */
  measuredAs: 'transit' | 'shortest';
  predictedUs: number;
}

export interface Measured extends MeasuredStep {
  /** Those that took longest in all come first. */
  calls: MeasuredKind[];
}

/** From when the last of its ranks came to a call until the last was done, and so with no wait for peers. */
function predictedUsOf(step: SimulatedStep, index: number): number {
  const { lanes, placement } = step.ops[index];
  const [{ ranks, shape }] = placement!.calls;
  const spans = ranks.map((rank) => lanes.get(rank)!).map((lane) => step.spanAt(lane, lane.placeOf(index)));
  const ms = largest(spans.map(({ endMs }) => endMs)) - largest(spans.map(({ startMs }) => startMs));
  return 1000 * Math.max(ms, shape.aloneMs);
}

/** Each call that has a measured time, with a key that those of one kind share. */
function measuredCallsOf(step: SimulatedStep): { key: string; call: MeasuredKind }[] {
  return step.ops.flatMap(({ op, placement }, index) => {
    if (isCompute(op)) return [];
    const measuredUs = op.transitUs ?? op.shortestUs;
    if (measuredUs === undefined) return [];
    const collective = isSend(op) ? 'send' : op.collective.toLowerCase();
    const [group, bytes] = [labelOf(op), bytesOfCall(op, placement!.calls[0])];
    const measuredAs = op.transitUs === undefined ? 'shortest' : 'transit';
    // Uneven calls seldom have the same size twice, so they go by the nearest power of two.
    const key = JSON.stringify([collective, group, measuredAs, op.bytes ?? Math.round(Math.log2(bytes))]);
    const predictedUs = predictedUsOf(step, index);
    return { key, call: { collective, group, bytes, count: 1, measuredUs, measuredAs, predictedUs } };
  });
}

export function measuredOf(step: SimulatedStep): { measured?: Measured } {
  const { measured } = step.table.workload;
  if (!measured) return {};
  const calls = groupBy(measuredCallsOf(step), ({ key }) => key).map((alike): MeasuredKind => {
    const middle = (field: 'bytes' | 'measuredUs' | 'predictedUs'): number =>
      median(alike.map(({ call }) => call[field]));
    return {
      ...alike[0].call,
      bytes: Math.round(middle('bytes')),
      count: alike.length,
      measuredUs: middle('measuredUs'),
      predictedUs: middle('predictedUs'),
    };
  });
  return { measured: { ...measured, calls: calls.sort((a, b) => b.count * b.measuredUs - a.count * a.measuredUs) } };
}
