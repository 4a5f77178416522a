// A sweep's largest calls, which show its bandwidth.
import { median } from '@hccl/base';
import type { Measurement } from './sweep.js';

/** With fewer, one noisy row would move the median. */
export const ROWS_FOR_A_MEDIAN = 3;

/** The last points: those within a factor of 4, or in a coarse sweep up to three that are not far smaller. */
export function largestCalls(points: Measurement[]): Measurement[] {
  const within = (factor: number): Measurement[] =>
    points.filter(({ bytes }) => bytes * factor >= points.at(-1)!.bytes);
  return within(4).length >= ROWS_FOR_A_MEDIAN ? within(4) : within(64).slice(-ROWS_FOR_A_MEDIAN);
}

/** Measured over predicted time. `predictedUs` is by point. */
export function largestRatioOf(points: Measurement[], predictedUs: number[]): number {
  return median(points.map(({ timeUs }, i) => timeUs / predictedUs[i]).slice(-largestCalls(points).length));
}
