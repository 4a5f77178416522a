// How far off a prediction may be, by how far the question is from the nearest log. Each figure is a percentage that
// held for about 8 in 10 unseen times of real clusters: see "Against hardware" in docs/performance.md.
import { clamp, largest, MIB } from '@hccl/base';
import { parseShape, podsOf, serversOf } from '@hccl/cluster';
import type { CallName, FittedLog } from '@hccl/fabric';

/** Where no log has a bearing. */
export const NOMINAL_ERROR_PERCENT = 85;
/** Repeated runs on hardware differ by 5 to 18%, so no prediction is better, and times that are closer rank nothing. */
export const CLOSE_RACE_PERCENT = 10;
const WIDEST_RACE_PERCENT = 25;

/** Times a log's own mean error. */
const OWN = 1.5;
const OTHER = { collective: 45, algorithm: 45, figures: 30 };
/** For any other count, and then for each doubling. */
const SERVERS = { first: 32, doubling: 2 };
const DEVICES = { first: 25, doubling: 22 };
const SIZE = { doubling: 15, mostBelow: 75, mostAbove: 60, mostAboveLarge: 10 };
/** Calls from this size on are bound by rates, which carry over better than fixed costs do: by this share. */
export const LARGE_BYTES = 64 * MIB;
const LARGE_SHARE = 0.7;

export interface Dimensions {
  pods: number;
  servers: number;
  fewestDevices: number;
  mostDevices: number;
}

export function dimensionsOf(shape: string): Dimensions {
  const topology = parseShape(shape);
  const devices = serversOf(topology).map(({ length }) => length);
  const fewestDevices = devices.reduce((a, b) => Math.min(a, b));
  return { pods: podsOf(topology).length, servers: devices.length, fewestDevices, mostDevices: largest(devices) };
}

export interface Question extends Dimensions {
  name: CallName;
  bytes: number;
  /** Whether the fabric's figures have been changed since the fit. */
  isAltered: boolean;
}

const doublingsBetween = (a: number, b: number): number => Math.abs(Math.log2(a / b));

const errorOfCounts = (asked: number, measured: number, { first, doubling }: typeof SERVERS): number =>
  asked === measured ? 0 : first + doubling * doublingsBetween(asked, measured);

function errorOfSize(bytes: number, { minBytes, maxBytes }: FittedLog): number {
  if (bytes < minBytes) return Math.min(SIZE.mostBelow, SIZE.doubling * doublingsBetween(bytes, minBytes));
  const most = maxBytes >= 2 * LARGE_BYTES ? SIZE.mostAboveLarge : SIZE.mostAbove;
  return bytes > maxBytes ? Math.min(most, SIZE.doubling * doublingsBetween(bytes, maxBytes)) : 0;
}

/** The errors are taken to be independent. `isItsAlgorithm` says whether the log is of the one that is asked about. */
export function errorFrom(log: FittedLog, measured: Dimensions, asked: Question, isItsAlgorithm: boolean): number {
  const own = Math.max(CLOSE_RACE_PERCENT, OWN * log.errorPercent);
  // The links in a server say nothing of those between servers, nor do those of the links between pods.
  const isOtherLevel = asked.servers > 1 !== measured.servers > 1 || (asked.pods > 1 && measured.pods === 1);
  const ofShape = Math.hypot(
    errorOfCounts(asked.servers, measured.servers, SERVERS),
    Math.max(
      errorOfCounts(asked.fewestDevices, measured.fewestDevices, DEVICES),
      errorOfCounts(asked.mostDevices, measured.mostDevices, DEVICES),
    ),
    log.collective === asked.name ? 0 : OTHER.collective,
  );
  const total = Math.hypot(
    own,
    isOtherLevel ? NOMINAL_ERROR_PERCENT : ofShape * (asked.bytes >= LARGE_BYTES ? LARGE_SHARE : 1),
    errorOfSize(asked.bytes, log),
    isItsAlgorithm ? 0 : OTHER.algorithm,
    asked.isAltered ? OTHER.figures : 0,
  );
  return Math.round(Math.min(total, Math.max(own, NOMINAL_ERROR_PERCENT)));
}

/**
 * By how much one prediction must lead another to be called the winner, if each may be off by so much. Most of an error
 * is common to both, and winners with this lead were right 19 times in 20.
 */
export const closeRacePercentFor = (errorPercent: number): number =>
  Math.round(clamp(errorPercent / 2, CLOSE_RACE_PERCENT, WIDEST_RACE_PERCENT));
