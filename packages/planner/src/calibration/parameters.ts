// The numbers that a fit is free to change, for one regime, and how they stand for a fabric's figures. A call's time is
// a sum of multiples of them.
import { range, runningTotals } from '@hccl/base';
import { type Figures, LEVEL_NAMES, type LevelName } from '@hccl/fabric';

/** The sizes of transfer at which the cost of a step is fitted. It only rises from one to the next. */
const SIZE_RATIO = 8;
export const KNOT_BYTES = range(7).map((knot) => 64 * SIZE_RATIO ** knot);
export const RISES = ['rise0', 'rise1', 'rise2', 'rise3', 'rise4', 'rise5'] as const;

export const DELAYS = ['latencyUs', 'stepUs', 'peerUs'] as const;
/** The last two are the slowdowns, times the first. */
export const BYTE_COSTS = ['usPerByte', 'usPerReducedByte', 'usPerByteAndDoubling'] as const;

const LEVEL_TERMS = [...DELAYS, ...RISES, ...BYTE_COSTS];
export type LevelTerm = (typeof LEVEL_TERMS)[number];

/** The cost of a call, and then the terms of each level in turn. None is negative. */
export type FitParameters = readonly number[];

export const CALL_INDEX = 0;
export const PARAMETER_COUNT = 1 + LEVEL_NAMES.length * LEVEL_TERMS.length;

export const indexOfTerm = (level: LevelName, term: LevelTerm): number =>
  1 + LEVEL_NAMES.indexOf(level) * LEVEL_TERMS.length + LEVEL_TERMS.indexOf(term);

export const parametersOf = (
  callUs: number,
  termsOf: (level: LevelName) => Record<LevelTerm, number>,
): FitParameters => [callUs, ...LEVEL_NAMES.map(termsOf).flatMap((terms) => LEVEL_TERMS.map((term) => terms[term]))];

/** Its own inverse: it also turns microseconds a byte into GB/s. */
export const usPerByteOf = (bandwidthGBps: number): number => 1e-3 / bandwidthGBps;

/** How much of one rise a transfer of this size pays. */
export const shareOfRise = (rise: number, bytes: number): number =>
  Math.max(0, Math.min(1, Math.log(bytes / KNOT_BYTES[rise]) / Math.log(SIZE_RATIO)));

const DIGITS = 4;
export const rounded = (value: number): number => Number(value.toPrecision(DIGITS));

export function figuresOf(parameters: FitParameters, level: LevelName): Required<Omit<Figures, 'rampBytes'>> {
  const valueOf = (term: LevelTerm): number => parameters[indexOfTerm(level, term)];
  const totals = [0, ...runningTotals(RISES.map(valueOf))];
  return {
    bandwidthGBps: rounded(usPerByteOf(valueOf('usPerByte'))),
    latencyUs: rounded(valueOf('latencyUs')),
    stepUs: rounded(valueOf('stepUs')),
    stepUsBySize: Object.fromEntries(KNOT_BYTES.map((bytes, knot) => [bytes, rounded(totals[knot])])),
    peerUs: rounded(valueOf('peerUs')),
    reduceSlowdown: rounded(valueOf('usPerReducedByte') / valueOf('usPerByte')),
    peerSlowdown: rounded(valueOf('usPerByteAndDoubling') / valueOf('usPerByte')),
  };
}
