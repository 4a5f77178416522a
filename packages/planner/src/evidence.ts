// What a prediction rests on, and how far off it may be.
import { formatBytes, largest, mean, plural } from '@hccl/base';
import { parseShape, podsOf, serversOf, shapeOf, type Topology } from '@hccl/cluster';
import type { CallName, Fabric, FittedLog } from '@hccl/fabric';

export interface Evidence {
  /** Whether the call is within what the fabric's logs measured, beyond that, or has no logs behind it. */
  kind: 'measured' | 'extrapolated' | 'nominal';
  /** The mean error to expect against real hardware. */
  errorPercent: number;
  /** Says both, in words. */
  basis: string;
}

// From the logs of real clusters: see "Against hardware" in docs/performance.md.
const EXTRAPOLATED_ERROR_PERCENT = 30;
const NOMINAL_ERROR_PERCENT = 50;
/** Repeated runs on hardware differ by 5 to 18%, so times that are closer than this rank nothing. */
export const CLOSE_RACE_PERCENT = 10;

/** Sizes are rounded to whole blocks, so one that is this near the end of a sweep counts as in it. */
const SIZE_SLACK = 1.01;

const MIN_SIZE_RATIO = 16;

/** Only times of sizes that are far apart can tell fixed costs from rates. */
export const spansEnoughSizes = (sizes: number[]): boolean =>
  largest(sizes) >= MIN_SIZE_RATIO * sizes.reduce((a, b) => Math.min(a, b), Infinity);

function dimensionsOf(shape: string): number[] {
  const topology = parseShape(shape);
  const servers = serversOf(topology);
  return [
    podsOf(topology).length,
    servers.length,
    Math.min(...servers.map(({ length }) => length)),
    largest(servers.map(({ length }) => length)),
  ];
}

/** Whether one log's shape is no larger than this one in pods, servers and devices alike, and one no smaller. */
function surround(logs: FittedLog[], shape: string): boolean {
  const measured = logs.map((log) => dimensionsOf(log.shape));
  const asked = dimensionsOf(shape);
  const fitsIn = (inner: number[], outer: number[]): boolean => inner.every((value, i) => value <= outer[i]);
  return measured.some((each) => fitsIn(each, asked)) && measured.some((each) => fitsIn(asked, each));
}

function evidenceOfLogs(fabric: Fabric, name: CallName, topology: Topology, bytes: number): Evidence {
  const { fittedTo, fittedOnly } = fabric;
  if (fittedTo.length === 0 || (fittedOnly && !fittedOnly.includes(name))) {
    const basis = fabric.paced
      ? `These times rest on the fabric's stated figures, and on no measurement of ${name}. Expect real hardware to differ by ${NOMINAL_ERROR_PERCENT}% or more, mostly by being slower; hccl calibrate fits a fabric to your own logs.`
      : 'These times are estimates for unthrottled sockets on one machine, and say nothing about hardware.';
    return { kind: 'nominal', errorPercent: NOMINAL_ERROR_PERCENT, basis };
  }
  const shape = shapeOf(topology);
  const ofCall = fittedTo.filter(({ collective }) => collective === name);
  const ofSize = ofCall.filter(
    ({ minBytes, maxBytes }) => bytes * SIZE_SLACK >= minBytes && bytes <= maxBytes * SIZE_SLACK,
  );
  const gaps: [isGap: boolean, words: string][] = [
    [ofCall.length === 0, `has no log of ${name}`],
    [
      !surround(ofCall, shape),
      `has logs of ${name} only on ${[...new Set(ofCall.map((log) => log.shape))].join(', ')}`,
    ],
    [!surround(ofSize, shape), `has no log of ${name} at ${formatBytes(bytes)} on such a cluster`],
    [
      !spansEnoughSizes(ofCall.flatMap(({ minBytes, maxBytes }) => [minBytes, maxBytes])),
      `has too few sizes of ${name} to tell fixed costs from rates`,
    ],
    [fabric.isAltered, 'has been changed since it was fitted'],
  ];
  const fitPercent = (logs: FittedLog[]): number => Math.ceil(mean(logs.map((log) => log.errorPercent)));
  const gap = gaps.find(([isGap]) => isGap);
  if (gap) {
    const errorPercent = Math.max(EXTRAPOLATED_ERROR_PERCENT, fitPercent(fittedTo));
    const basis = `These times are extrapolated: the fabric was fitted to real hardware, but ${gap[1]}. Expect errors of ${errorPercent}% or more.`;
    return { kind: 'extrapolated', errorPercent, basis };
  }
  const errorPercent = fitPercent(ofSize);
  const basis = `These times rest on ${plural(ofSize.length, 'log')} of ${name} on real hardware, which the fabric fits to within ${errorPercent}% on average. That holds for the algorithm that was measured; the others only share its constants.`;
  return { kind: 'measured', errorPercent, basis };
}

export function evidenceFor(fabric: Fabric, name: CallName, topology: Topology, bytes: number): Evidence {
  const evidence = evidenceOfLogs(fabric, name, topology, bytes);
  return fabric.sideEffect ? { ...evidence, basis: `${evidence.basis} ${fabric.sideEffect}` } : evidence;
}
