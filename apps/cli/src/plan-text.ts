// The text that `hccl plan` prints.
import { formatBytes, plural } from '@hccl/base';
import type { PlannedCandidate, SizePlan } from '@hccl/planner';
import { alignColumns } from './output.js';

const us = (time: number): string => time.toFixed(1);
const ratio = (a: number, b: number): string => (b > 0 ? `${(a / b).toFixed(2)}x` : '-');
const load = ({ slowestLink }: PlannedCandidate): string =>
  `${formatBytes(slowestLink.bytes)} ${slowestLink.kind}`.trim();
const winnerOf = (plan: SizePlan): PlannedCandidate => plan.candidates.find((each) => each.algorithm === plan.chosen)!;

export function describePlan(plan: SizePlan, busBytes: number): string[] {
  const { candidates, lowerBoundUs, hccl, hcclAlgo } = plan;
  const winner = winnerOf(plan);
  const rows = candidates.map((each) => [
    `${each === winner ? '*' : ' '} ${each.algorithm}`,
    (each.simulated ? '' : '~') + us(each.predictedUs),
    each.predictedUs > 0 ? (busBytes / each.predictedUs / 1000).toFixed(2) : '-',
    String(each.steps),
    load(each),
    ratio(each.predictedUs, lowerBoundUs),
  ]);
  const lines = alignColumns([
    ['  algorithm', 'time(us)', 'busbw(GB/s)', 'steps', 'slowest link', 'over bound'],
    ...rows,
  ]);
  if (candidates.some((each) => !each.simulated)) lines.push('  ~ estimated by steps, not simulated');
  lines.push(
    '',
    `auto chooses ${winner.algorithm}: ${plural(winner.steps, 'step')}, and ${load(winner)} on its slowest link, which is busy for ` +
      `${us(winner.slowestLink.busyUs)} of its ${us(winner.predictedUs)} us.`,
    ...(lowerBoundUs > 0
      ? [`The lower bound is ${us(lowerBoundUs)} us, and it takes ${ratio(winner.predictedUs, lowerBoundUs)} that.`]
      : []),
  );
  const next = candidates.find((each) => each.predictedUs > 1.005 * winner.predictedUs);
  if (next)
    lines.push(
      `Next is ${next.algorithm}, at ${ratio(next.predictedUs, winner.predictedUs)} the time: ${plural(next.steps, 'step')}, and ${load(next)}.`,
    );
  const cost = hccl?.predictedUs ? `, at ${us(hccl.predictedUs)} us here` : '';
  lines.push(
    hccl ? `HCCL's own rule picks ${hccl.algorithm} (${hccl.reason})${cost}.` : 'HCCL has no such collective.',
  );
  if (hcclAlgo) {
    lines.push(
      `The best that a real cluster can be told to run is ${hcclAlgo.algorithm}, at ${us(hcclAlgo.predictedUs)} us here:`,
      `  HCCL_ALGO="${hcclAlgo.line}"`,
    );
  }
  return lines;
}

export interface Crossover {
  /** The winner changes between these two sizes. */
  afterBytes: number;
  atBytes: number;
  from: string;
  to: string;
}

export const crossoversOf = (plans: readonly SizePlan[]): Crossover[] =>
  plans.flatMap((plan, i) =>
    i > 0 && plan.chosen !== plans[i - 1].chosen
      ? [{ afterBytes: plans[i - 1].bytes, atBytes: plan.bytes, from: plans[i - 1].chosen, to: plan.chosen }]
      : [],
  );

export function describeRange(plans: readonly SizePlan[]): string[] {
  const rows = plans.map((plan) => {
    const { predictedUs } = winnerOf(plan);
    const theirs = plan.hccl?.predictedUs;
    return [
      formatBytes(plan.bytes),
      plan.chosen,
      us(predictedUs),
      ratio(predictedUs, plan.lowerBoundUs),
      plan.hccl?.algorithm ?? '-',
      theirs ? us(theirs) : '-',
    ];
  });
  const changes = crossoversOf(plans).map(
    ({ afterBytes, atBytes, from, to }) =>
      `The winner changes from ${from} to ${to} between ${formatBytes(afterBytes)} and ${formatBytes(atBytes)}.`,
  );
  return [
    ...alignColumns([['size', 'auto', 'time(us)', 'over bound', "HCCL's rule", 'time(us)'], ...rows], [1, 4]),
    '',
    ...(changes.length > 0 ? changes : [`${plans[0].chosen} wins at every size.`]),
  ];
}
