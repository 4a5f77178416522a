// The numbers that a fit is free to change, for one regime: the cost of a call, and three for each level.
import { LEVEL_NAMES, type Fabric, type LevelName } from '@hccl/fabric';

const LEVEL_TERMS = ['stepUs', 'peerUs', 'usPerByte'] as const;
type LevelTerm = (typeof LEVEL_TERMS)[number];

/** The cost of a call, and then the terms of each level in turn. None is negative. */
export type FitParameters = readonly number[];

export const CALL_INDEX = 0;
export const PARAMETER_COUNT = 1 + LEVEL_NAMES.length * LEVEL_TERMS.length;

export const indexOfTerm = (level: LevelName, term: LevelTerm): number =>
  1 + LEVEL_NAMES.indexOf(level) * LEVEL_TERMS.length + LEVEL_TERMS.indexOf(term);

/** Its own inverse: it also turns microseconds a byte into GB/s. */
export const usPerByteOf = (bandwidthGBps: number): number => 1e-3 / bandwidthGBps;

// Where a fit starts, and where it stays if the logs cannot tell two terms apart.
const TYPICAL_CALL_US = 10;
const MIN_DELAY_US = 1;

export type Omission = 'callUs' | 'stepUs' | 'peerUs' | 'regimes';

/** A fit changes parameters only by factors, so one that starts at 0 stays there. */
export function startingParameters(base: Fabric, omitted: Omission | undefined): FitParameters {
  const ofLevels = LEVEL_NAMES.flatMap((name) => {
    const { bandwidthGBps, latencyUs, stepUs = 0, peerUs = 0 } = base[name] ?? base.interServer;
    // A ring cannot tell a step's cost from a peer's. Were it all the step's, a mesh would seem to cost only one.
    const halfDelayUs = Math.max(MIN_DELAY_US, latencyUs + stepUs + peerUs) / 2;
    const terms = {
      stepUs: halfDelayUs,
      peerUs: halfDelayUs,
      usPerByte: usPerByteOf(bandwidthGBps),
    };
    return LEVEL_TERMS.map((term) => (term === omitted ? 0 : terms[term]));
  });
  return [omitted === 'callUs' ? 0 : base.callUs || TYPICAL_CALL_US, ...ofLevels];
}
