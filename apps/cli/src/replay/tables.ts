// The tables of `hccl replay`, as rows of cells under a heading, for its text and its page.
import { formatBytes, formatUs, printable } from '@hccl/base';
import type { TimedAlgorithm } from '@hccl/workload';
import { changeOf, percentOf } from '../output.js';
import type { TextTable } from '../report/data.js';
import { namesOfResults, type ReplayResult } from './result.js';

export function comparisonTable(results: ReplayResult[]): TextTable {
  const names = namesOfResults(results);
  const groups = [...new Set(results.flatMap((result) => result.groups.map(({ group }) => group)))];
  const isLive = results.some(({ timeUs }) => timeUs !== undefined);
  const rowOf = (result: ReplayResult, i: number): string[] => {
    const { predictedUs, exposedUs, timeUs, hostBound } = result;
    const measured = timeUs === undefined ? '-' : formatUs(timeUs) + (hostBound ? ' (host-bound)' : '');
    return [
      names[i],
      formatUs(predictedUs),
      i > 0 ? changeOf(predictedUs, results[0].predictedUs) : '',
      ...(isLive ? [measured] : []),
      formatUs(exposedUs),
      ...groups.map((name) => formatUs(result.groups.find(({ group }) => group === name)?.exposedUs ?? 0)),
    ];
  };
  const head = [
    '',
    'step',
    'change',
    ...(isLive ? ['measured'] : []),
    'exposed',
    ...groups.map((name) => `in ${printable(name)}`),
  ];
  return { rows: [head, ...results.map(rowOf)], left: [0] };
}

export function exposureTable({ groups, othersComputeUs, predictedUs }: ReplayResult): TextTable {
  const timed = (us: number): string[] => [formatUs(us), percentOf(us, predictedUs)];
  const rows = groups.map(({ group, calls, bytes, exposedUs, waitingUs }) => [
    printable(group),
    String(calls),
    formatBytes(bytes),
    ...timed(exposedUs),
    formatUs(waitingUs),
  ]);
  if (othersComputeUs > 0) rows.push(["other ranks' compute", '', '', ...timed(othersComputeUs), '']);
  return { rows: [['group', 'calls', 'bytes', 'exposed', 'of step', 'waiting for peers'], ...rows], left: [0] };
}

export function linkTable({ links, predictedUs }: ReplayResult): TextTable {
  const rows = links.map(({ link, count, bytes, busyUs }) => [
    printable(link) + (count > 1 ? `, and ${count - 1} alike` : ''),
    formatBytes(bytes),
    formatUs(busyUs),
    percentOf(busyUs, predictedUs),
  ]);
  return { rows: [['link', 'bytes', 'busy', 'of step'], ...rows], left: [0] };
}

export function adviceTable({ advice }: ReplayResult): TextTable {
  const timed = (each: TimedAlgorithm | null): string[] =>
    each ? [each.algorithm, formatUs(each.predictedUs)] : ['-', '-'];
  const rows = advice.map(({ collective, group, bytes, ran, best, library }) => [
    `${collective} in ${printable(group)}`,
    formatBytes(bytes),
    ...[ran, best, library].flatMap(timed),
  ]);
  return { rows: [['call', 'size', 'ran', 'time', 'best', 'time', 'library', 'time'], ...rows], left: [0, 2, 4, 6] };
}
