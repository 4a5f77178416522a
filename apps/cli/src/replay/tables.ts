// The tables of `hccl replay`, as rows of cells under a heading, for its text and its page.
import type { TimedAlgorithm } from '@hccl/model';
import { formatBytes, formatUs, printable, sum } from '@hccl/base';
import { changeOf, percentOf } from '../output.js';
import type { StepTables, TextTable } from '../report/data.js';
import { namesOfResults, type ReplayResult } from './result.js';

/** A shorter wait is only rounding. */
const NOTABLE_US = 0.05;

export function comparisonTable(results: ReplayResult[]): TextTable {
  const names = namesOfResults(results);
  const isLive = results.some(({ timeUs }) => timeUs !== undefined);
  const rowOf = (result: ReplayResult, i: number): string[] => {
    const { predictedUs, computeUs, exposedUs, idleUs, timeUs, hostBound } = result;
    const measured = timeUs === undefined ? '-' : formatUs(timeUs) + (hostBound ? ' (host-bound)' : '');
    return [
      names[i],
      formatUs(predictedUs),
      i > 0 ? changeOf(predictedUs, results[0].predictedUs) : '',
      ...(isLive ? [measured] : []),
      ...[computeUs, exposedUs - idleUs, idleUs].map(formatUs),
    ];
  };
  const head = ['', 'step', 'change', ...(isLive ? ['measured'] : []), 'compute', 'communication', 'waiting'];
  return { rows: [head, ...results.map(rowOf)], left: [0] };
}

/** Its rows add up to the step. */
function exposureTable(result: ReplayResult): TextTable {
  const { groups, computeUs, idleUs, hostUs = 0, othersComputeUs, predictedUs } = result;
  const timed = (us: number): string[] => [formatUs(us), percentOf(us, predictedUs)];
  const waitingUs = othersComputeUs + sum(groups.map((group) => group.waitingUs));
  const waits = [
    { cause: 'the host', us: hostUs },
    { cause: "other ranks' calls", us: waitingUs - (idleUs - hostUs) },
    { cause: "other ranks' compute", us: idleUs - hostUs },
  ];
  const rows = [
    ['compute', '', '', ...timed(computeUs)],
    ...groups.map(({ group, calls, bytes, exposedUs, waitingUs }) => [
      printable(group),
      String(calls),
      formatBytes(bytes),
      ...timed(exposedUs - waitingUs),
    ]),
    ...waits.filter(({ us }) => us > NOTABLE_US).map(({ cause, us }) => [cause, '', '', ...timed(us)]),
  ];
  return { rows: [['', 'calls', 'bytes', 'time', 'of step'], ...rows], left: [0] };
}

function linkTable({ links, predictedUs }: ReplayResult): TextTable {
  const rows = links.map(({ link, count, bytes, busyUs }) => [
    printable(link) + (count > 1 ? `, and ${count - 1} alike` : ''),
    formatBytes(bytes),
    formatUs(busyUs),
    percentOf(busyUs, predictedUs),
  ]);
  return { rows: [['link', 'bytes', 'busy', 'of step'], ...rows], left: [0] };
}

function adviceTable({ advice }: ReplayResult): TextTable {
  const timed = (each: TimedAlgorithm | null): string[] =>
    each ? [each.algorithm, formatUs(each.predictedUs)] : ['-', '-'];
  const rows = advice.map(({ collective, group, bytes, ran, best, library }) => [
    `${collective} in ${printable(group)}`,
    formatBytes(bytes),
    ...[ran, best, library].flatMap(timed),
  ]);
  return { rows: [['call', 'size', 'ran', 'time', 'best', 'time', 'library', 'time'], ...rows], left: [0, 2, 4, 6] };
}

export const tablesOf = (result: ReplayResult): StepTables => ({
  exposure: exposureTable(result),
  links: linkTable(result),
  advice: adviceTable(result),
});
