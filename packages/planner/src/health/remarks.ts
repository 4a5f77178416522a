// What is worth saying about sweeps, beside a verdict or a fit.
import { formatBytes, median, MIB, nameSome, printable, unique } from '@hccl/base';
import type { Fabric } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { largestCalls } from '../logs/largest-calls.js';
import type { Sweep } from '../logs/sweep.js';
import { type Band, bandsOf, isSlow, isSlowerThanFabric, isSlowerThanLike, excessOf } from './bands.js';
import { Expectation } from './expectation.js';
import { commandLike } from './next-runs.js';

/** From this ratio on, a log is far slower or far faster than expected. */
const FAR = 1.5;
/** Calls that are smaller than this are mostly latency, and a run that shows bandwidth should go well past it. */
const BANDWIDTH_BYTES = [16 * MIB, 1024 * MIB];

const filesOf = (bands: Band[]): string => nameSome(unique(bands.map(({ sweep }) => sweep.file)));
const times = (ratios: number[]): string => `${median(ratios).toFixed(1)} times`;
const remarkOn = (bands: Band[], words: (bands: Band[]) => string): string[] =>
  bands.length > 0 ? [`${filesOf(bands)}: ${words(bands)}`] : [];

/** What a verdict leaves out, or cannot be sure of. */
export function remarksOn(expectation: Expectation, bands: Band[]): string[] {
  const { library } = expectation.fabric;
  const largest = bands.filter(({ isLargest }) => isLargest);
  const passed = largest.filter((band) => !isSlow(band));
  const passedSweeps = new Set(passed.map(({ sweep }) => sweep));
  const unjudged = bands.filter((band) => band.limit === Infinity && passedSweeps.has(band.sweep) && !isSlow(band));
  const ratios = (some: Band[]): number[] => some.map(({ ratio }) => ratio);
  return [
    ...remarkOn(
      largest.filter(({ sweep }) => library && sweep.vendor === (library === 'nccl' ? 'hccl' : 'nccl')),
      () =>
        `the log is of ${library === 'nccl' ? 'HCCL' : 'NCCL'}, but the fabric is not, so check that it is the right one`,
    ),
    ...remarkOn(
      passed.filter(({ ratio, limit }) => ratio * Math.min(limit, FAR) < 1),
      (some) =>
        `large calls are ${times(ratios(some).map((ratio) => 1 / ratio))} faster than expected. That is no fault, but so slow a fabric can hide one; hccl calibrate fits a closer one`,
    ),
    ...remarkOn(
      passed.filter(({ ratio }) => ratio > 1.25),
      (some) =>
        `large calls take ${times(ratios(some))} as long as expected, but the fabric knows them too roughly to tell that from a fault. A fit to logs of healthy servers would`,
    ),
    ...remarkOn(
      unjudged.filter(({ ratio }) => ratio > FAR),
      (some) =>
        `smaller calls take ${times(ratios(some))} as long as predicted, but the fabric was fitted to no such calls, so they are not held against it`,
    ),
    ...remarkOn(
      largest.filter((band) => isSlow(band) && band.points.length === 1),
      () => 'the verdict rests on one row, which may be noise',
    ),
    ...remarkOn(
      largest.filter(({ points }) => points.at(-1)!.bytes < BANDWIDTH_BYTES[0]),
      ([{ sweep }]) =>
        `calls under ${formatBytes(BANDWIDTH_BYTES[0])} say little of bandwidth. This would show it: ${printable(commandLike(expectation, sweep, sweep.topology, sweep.hosts, BANDWIDTH_BYTES))}`,
    ),
  ];
}

/** Names the sweeps whose large calls are far slower than a fabric, if one is given, or than like sweeps. */
export function remarksOnSlowSweeps(sweeps: Sweep[], fabric: Fabric | undefined, catalog: Catalog): string[] {
  const large = sweeps.map((sweep) => ({ ...sweep, points: largestCalls(sweep.points) }));
  const bands = bandsOf(large, fabric && new Expectation(fabric, catalog)).filter((band) => excessOf(band) >= FAR);
  const remark = (some: Band[], standard: string): string[] =>
    remarkOn(
      some,
      () =>
        `large calls take ${times(some.map(excessOf))} as long as ${standard}. If that is a fault, the fit takes it in; hccl check says where it is`,
    );
  return [
    ...remark(bands.filter(isSlowerThanFabric), 'the base predicts'),
    ...remark(
      bands.filter((band) => isSlowerThanLike(band) && !isSlowerThanFabric(band)),
      'in other logs of the same shape',
    ),
  ];
}
