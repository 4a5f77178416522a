// What the traces measured, for a prediction to be held against.
import { ascending, formatUs, groupBy, largest, median, plural } from '@hccl/base';
import { roundedUs } from '../../program.js';
import type { MeasuredCall, MeasuredStep } from '../../workload-schema.js';
import type { Interval, RankTrace, TracedCall } from './rank-trace.js';
import { busyClockOf, spanOf } from './timeline.js';

/** Two totals of a step count as the same if they are this close. */
const TOLERANCE = 0.05;

/** The time in which at least one of them ran. */
const coveredUs = (intervals: Interval[]): number =>
  busyClockOf(intervals.toSorted((a, b) => a.start - b.start))(Infinity);

function timesOf(
  trace: RankTrace,
): Record<'stepUs' | 'computeUs' | 'hostUs' | 'deviceIdleUs' | 'unreplayedUs', number> {
  const { computes, calls, steps, keepsIdleApart } = trace;
  const { start, end } = spanOf(trace);
  const busyUs = coveredUs(computes);
  const stepUs = steps?.exposedUs === undefined ? end - start : steps.stepUs;
  const kernelsUs = steps?.computeUs ?? busyUs;
  const idleUs = Math.max(0, stepUs - kernelsUs - (steps?.exposedUs ?? coveredUs([...computes, ...calls]) - busyUs));
  const [hostUs, deviceIdleUs] = keepsIdleApart ? [idleUs, 0] : [0, idleUs];
  return {
    stepUs: roundedUs(stepUs),
    computeUs: roundedUs(kernelsUs + deviceIdleUs),
    hostUs: roundedUs(hostUs),
    deviceIdleUs: roundedUs(deviceIdleUs),
    unreplayedUs: roundedUs(Math.max(0, busyUs - coveredUs(computes.filter(({ unreplayed }) => !unreplayed)))),
  };
}

/** As in a prediction, the step is that of the slowest rank, and its parts are those of the rank that waits least for calls. */
export function measuredStepOf(traces: RankTrace[]): MeasuredStep {
  const times = traces.map(timesOf);
  const [busiest] = times.toSorted((a, b) => b.computeUs + b.hostUs - (a.computeUs + a.hostUs));
  const stepUs = largest(times.map((each) => each.stepUs));
  return {
    tracedRanks: traces.map(({ rank }) => rank),
    steps: traces[0].steps?.count,
    ...busiest,
    stepUs,
    exposedUs: roundedUs(Math.max(0, stepUs - busiest.computeUs)),
  };
}

/** Of one call, from each traced rank's part in it. The rank that came last waited least for the others. */
export function measuredCallOf(parts: TracedCall[]): MeasuredCall {
  const transits = parts.flatMap(({ transitUs }) => transitUs || []);
  if (transits.length > 0) return { transitUs: roundedUs(median(transits)) };
  const durations = parts.map(({ start, end }) => end - start).filter((us) => us > 0);
  return durations.length > 0 ? { shortestUs: roundedUs(Math.min(...durations)) } : {};
}

/** Says how much of the compute is really communication, on the rank that has most of that. */
export function describeUnreplayed(traces: RankTrace[]): string[] {
  const [most] = traces
    .filter(({ computes }) => computes.some(({ unreplayed }) => unreplayed))
    .map((trace) => ({ trace, ...timesOf(trace) }))
    .sort((a, b) => b.unreplayedUs - a.unreplayedUs);
  if (!most) return [];
  const { trace, unreplayedUs, computeUs } = most;
  const names = trace.computes.flatMap(({ unreplayed }) => unreplayed ?? []);
  const commonest = groupBy(names, (name) => name).sort((a, b) => b.length - a.length)[0][0];
  return [
    `On rank ${trace.rank}, ${formatUs(unreplayedUs)} of the ${formatUs(computeUs)} of compute is communication that is not replayed, and keeps its time on any fabric. The trace lacks the size or the peers of ${plural(names.length, 'kernel')}, such as ${commonest}.`,
  ];
}

/** A rank whose profile began earlier than the others' spent the difference waiting for them. */
export function describeSpread(traces: RankTrace[]): string[] {
  const times = ascending(traces.map(spanOf).map(({ start, end }) => end - start));
  const [least, most] = [times[0], times.at(-1)!];
  if (most - least <= TOLERANCE * most) return [];
  return [
    `The traces span from ${formatUs(least)} to ${formatUs(most)}. The measured step is the longest, which includes any wait for ranks that began later, but in the replay all begin together.`,
  ];
}

/** Says so if the time that is replayed is not what the profiler has for its steps. */
export function describeStepGap(traces: RankTrace[]): string[] {
  const gaps = traces.flatMap((trace) => {
    const { start, end } = spanOf(trace);
    const stepUs = trace.steps?.stepUs ?? end - start;
    if (Math.abs(end - start - stepUs) <= TOLERANCE * stepUs) return [];
    return `On rank ${trace.rank}, the profiler's steps add up to ${formatUs(stepUs)}, but the device's work, which is what is replayed, spans ${formatUs(end - start)}.`;
  });
  return gaps.slice(0, 1);
}
