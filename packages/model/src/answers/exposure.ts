// Exposed communication: the time in which the rank that computes most does not compute, by what it waits for.
import { clamp, firstIndex, groupBy, largest, range } from '@hccl/base';
import { isCompute, isSend, labelOf } from '@hccl/workload';
import { bytesOfCall, type CallTable } from '../simulation/call-table.js';
import type { PartSpan, SimulatedStep } from '../simulation/step.js';
import { EPSILON_MS } from './critical-path.js';

export interface GroupSummary {
  group: string;
  /** The most that any one rank makes, and their sizes added up. */
  calls: number;
  bytes: number;
  exposedUs: number;
  /** The part of that in which some peer had not reached the call yet, as in a pipeline's bubble or behind a straggler. */
  waitingUs: number;
}

export interface Exposure {
  groups: GroupSummary[];
  /** The rest of the exposed time: that rank was done, and the last one still computed. */
  othersComputeUs: number;
}

/** Goes back from `toMs` to `fromMs` along the ops that one rank was held up by, and visits each with its share. */
function walkBack(
  spans: PartSpan[],
  fromMs: number,
  toMs: number,
  visit: (span: PartSpan, fromMs: number, toMs: number) => void,
): void {
  const byEnd = (a: PartSpan, b: PartSpan): number => a.endMs - b.endMs;
  const computes = spans.filter(({ op }) => isCompute(op)).sort(byEnd);
  const calls = spans.filter(({ op }) => !isCompute(op)).sort(byEnd);
  let time = toMs;
  while (time > fromMs + EPSILON_MS) {
    while (computes.length > 0 && computes.at(-1)!.startMs >= time - EPSILON_MS) computes.pop();
    while (calls.length > 0 && calls.at(-1)!.startMs >= time - EPSILON_MS) calls.pop();
    const idleSince = computes.at(-1)?.endMs ?? 0;
    const isComputing = idleSince >= time - EPSILON_MS;
    // Of the calls under way, the one that ends soonest is the one that the rank went on from.
    const span = isComputing ? computes.at(-1) : calls[firstIndex(calls, ({ endMs }) => endMs >= time - EPSILON_MS)];
    if (!span) return;
    const start = Math.max(fromMs, span.startMs, isComputing ? 0 : idleSince);
    if (start < time) visit(span, start, time);
    if (!isComputing && span.startMs >= time - EPSILON_MS) calls.splice(calls.indexOf(span), 1);
    time = Math.min(time, start);
  }
}

function totalsOf({ distinct, workload }: CallTable): GroupSummary[] {
  return groupBy(distinct, ({ op }) => labelOf(op)).map((kinds) => {
    const calls = new Array<number>(workload.ranks).fill(0);
    const bytes = [...calls];
    for (const { op, count, calls: placed } of kinds) {
      for (const call of placed) {
        const size = bytesOfCall(op, call);
        for (const rank of isSend(op) ? [call.ranks[0]] : call.ranks) {
          calls[rank] += count;
          bytes[rank] += count * size;
        }
      }
    }
    return {
      group: labelOf(kinds[0].op),
      calls: largest(calls),
      bytes: Math.round(largest(bytes)),
      exposedUs: 0,
      waitingUs: 0,
    };
  });
}

/** The first rank for which `measure` is greatest or, of those that tie, the last to finish. */
export function rankWithMost({ ranks }: SimulatedStep, measure: (rank: number) => number): number {
  const values = ranks.map((_, rank) => measure(rank));
  const most = largest(values);
  const tied = range(ranks.length).filter((rank) => values[rank] >= most - EPSILON_MS);
  return tied.reduce((best, rank) => (ranks[rank].endMs > ranks[best].endMs + EPSILON_MS ? rank : best));
}

export function exposureOf(step: SimulatedStep): Exposure {
  const groups = new Map(totalsOf(step.table).map((summary) => [summary.group, summary]));
  const busiest = rankWithMost(step, (rank) => step.ranks[rank].computeMs);
  const last = rankWithMost(step, (rank) => step.ranks[rank].endMs);
  const { endMs } = step.ranks[busiest];
  let othersComputeUs = 0;
  const charge = (span: PartSpan, fromMs: number, toMs: number): void => {
    if (isCompute(span.op)) {
      if (span.rank !== busiest) othersComputeUs += 1000 * (toMs - fromMs);
      return;
    }
    const summary = groups.get(labelOf(span.op))!;
    summary.exposedUs += 1000 * (toMs - fromMs);
    summary.waitingUs += 1000 * (clamp(step.gatheredAt(span), fromMs, toMs) - fromMs);
  };
  walkBack(step.spansOf(busiest), 0, endMs, charge);
  walkBack(step.spansOf(last), endMs, step.ms, charge);
  return { groups: [...groups.values()].sort((a, b) => b.exposedUs - a.exposedUs), othersComputeUs };
}
