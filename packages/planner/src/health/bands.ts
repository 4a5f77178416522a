// Judges each sweep in bands of sizes, against the fabric and against like sweeps on other hosts. A band goes by its
// median row, so that one noisy row is no fault.
import { ascending, groupBy, median } from '@hccl/base';
import { largestCalls, ROWS_FOR_A_MEDIAN } from '../logs/largest-calls.js';
import type { Measurement, Sweep } from '../logs/sweep.js';
import { callOf, type Expectation, kindOf, predictAll } from './expectation.js';

export interface Band {
  sweep: Sweep;
  points: Measurement[];
  /** Whether it has the sweep's largest calls, which show bandwidth. */
  isLargest: boolean;
  /** Measured over expected time. */
  ratio: number;
  /** The highest ratio that is healthy. Infinite where the fabric knows nothing of such calls. */
  limit: number;
  /** The ratio of the healthy among the like bands, if there are several such bands. */
  usual?: number;
}

/** Repeated runs on hardware differ by 5 to 18%. */
export const NOISE = 0.2;
/** Small calls also depend on the host, and on how many switches are on the way. */
const SMALL_NOISE = 0.3;
/** However little the fabric knows, large calls that take twice their time must not pass. */
const MAX_LARGE_RATIO = 1.9;
/** Most of a larger expected error is doubt about the rates, for which whoever checks against a fabric vouches. */
const MAX_LARGE_ERROR = 0.5;
/** A fit's error is a mean over all sizes, and most of it is in the smaller ones. */
const SMALL_ERROR_FACTOR = 2;
/** Against a measurement of the same calls, which has noise of its own. */
const LIKE_LIMITS = { largest: 1.25, smaller: 1.4 };
/** Like logs that are within this of the fastest few are taken to be healthy. */
const HEALTHY_SPREAD = 1.3;

/** The largest calls, and then the rest in one or two parts. */
function partsOf(points: Measurement[]): Measurement[][] {
  const largest = largestCalls(points);
  const rest = points.slice(0, points.length - largest.length);
  const half = Math.ceil(rest.length / 2);
  const smaller = rest.length >= 2 * ROWS_FOR_A_MEDIAN ? [rest.slice(0, half), rest.slice(half)] : [rest];
  return [largest, ...smaller.filter(({ length }) => length >= ROWS_FOR_A_MEDIAN)];
}

/** Two slow hosts of four spoil five pairs of six, so it is the fast logs that show what is healthy. */
function fastAmong(ratios: number[]): number[] {
  const low = ascending(ratios)[ratios.length >> 3];
  return ratios.filter((ratio) => ratio <= HEALTHY_SPREAD * low);
}

function usualOf(ratios: number[]): number {
  const fast = fastAmong(ratios);
  if (fast.length >= Math.max(2, ratios.length / 3)) return median(fast);
  // A few logs that beat the fabric do not make a fault of the many that match it.
  return Math.max(median(fast), Math.min(1, median(ratios)));
}

/** `baseline` is what the predicted times are multiplied by, to give the expected ones. */
function standardFor(
  expectation: Expectation,
  sweep: Sweep,
  points: Measurement[],
  isLargest: boolean,
): { baseline: number; limit: number } {
  const { bytes } = points[points.length >> 1];
  const error = expectation.isRoughFit ? MAX_LARGE_ERROR : expectation.errorOf(sweep, bytes);
  if (!isLargest) {
    const limit = expectation.hasMeasured(sweep, bytes)
      ? 1 + Math.hypot(SMALL_NOISE, SMALL_ERROR_FACTOR * error)
      : Infinity;
    return { baseline: 1, limit };
  }
  const earlier = expectation.earlierRatios(sweep).filter((ratio) => ratio < MAX_LARGE_RATIO);
  if (earlier.length === 0) return { baseline: 1, limit: 1 + Math.hypot(NOISE, Math.min(MAX_LARGE_ERROR, error)) };
  // This very run was measured for the fit, so the fit's own error can be taken out.
  const baseline = median(fastAmong(earlier));
  return { baseline, limit: Math.min(2 / baseline, LIKE_LIMITS.largest) };
}

/** Without an expectation, a band's ratio is its time in microseconds, and only like bands judge it. */
export function bandsOf(sweeps: Sweep[], expectation: Expectation | undefined): Band[] {
  const predictedUs = expectation ? predictAll(expectation.fabric, sweeps, expectation.catalog) : () => 1;
  const bands = sweeps.flatMap((sweep) =>
    partsOf(sweep.points).map((points, i): Band => {
      const { baseline = 1, limit = Infinity } = expectation ? standardFor(expectation, sweep, points, i === 0) : {};
      const ratio = median(points.map((point) => point.timeUs / predictedUs(sweep, point))) / baseline;
      return { sweep, points, isLargest: i === 0, ratio, limit };
    }),
  );
  for (const alike of groupBy(bands, ({ sweep, points }) => `${kindOf(sweep)} ${points.map(callOf)}`)) {
    const usual = alike.length > 1 ? usualOf(alike.map(({ ratio }) => ratio)) : undefined;
    for (const band of alike) band.usual = usual;
  }
  return bands;
}

export const isSlowerThanLike = ({ ratio, usual = ratio, isLargest }: Band): boolean =>
  ratio / usual > LIKE_LIMITS[isLargest ? 'largest' : 'smaller'];

/** Like bands pass or fail together, or noise near the limit would single out some hosts. */
export function isSlowerThanFabric(band: Band): boolean {
  const { ratio, usual = ratio, limit, isLargest } = band;
  const isFarOff = isLargest && ratio > Math.max(limit, MAX_LARGE_RATIO) && !isSlowerThanLike(band);
  return isFarOff || Math.min(ratio, usual) > limit;
}

export const isSlow = (band: Band): boolean => isSlowerThanFabric(band) || isSlowerThanLike(band);

/** Against like logs where those are healthy, as that leaves out the fabric's own error. */
export const excessOf = (band: Band): number => band.ratio / (isSlowerThanFabric(band) ? 1 : (band.usual ?? 1));
