// What a fabric expects of sweeps: their times, how far off those may be, and the levels that they cross.
import { getOrInsert, groupBy, median } from '@hccl/base';
import { shapeOf, type Topology } from '@hccl/cluster';
import { type Fabric, type FittedLog, LEVEL_NAMES, type LevelName, networkOf } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { compareSweeps } from '../calibration/calibrate.js';
import { callNameOf } from '../call-costs.js';
import { evidenceFor } from '../evidence.js';
import type { Measurement, Sweep } from '../logs/sweep.js';

/** Sweeps that end within a factor of 4 of each other share some of their largest calls. */
const NEAR_DOUBLINGS = 2.1;

/** Equal for sweeps that would take the same times on a healthy cluster. */
export const kindOf = ({ operation, topology, algorithm, split }: Sweep): string =>
  [operation, shapeOf(topology), algorithm, split && shapeOf(split.world), split?.groups.join(';')].join();

export const callOf = ({ bytes, data }: Measurement): string => [bytes, data.dtype, data.op].join();

/** Gives the time of any point of these sweeps. Pairwise logs are many and alike, so each call is predicted once. */
export function predictAll(
  fabric: Fabric,
  sweeps: Sweep[],
  catalog: Catalog,
): (sweep: Sweep, point: Measurement) => number {
  const timesOf = new Map<Sweep, Map<string, number>>();
  for (const alike of groupBy(sweeps, kindOf)) {
    const calls = alike.flatMap(({ points }) => points);
    const points = groupBy(calls, callOf).map(([first]) => first);
    const [{ predictedUs }] = compareSweeps(fabric, [{ ...alike[0], points }], catalog).sweeps;
    const times = new Map(points.map((point, i) => [callOf(point), predictedUs[i]]));
    for (const sweep of alike) timesOf.set(sweep, times);
  }
  return (sweep, point) => timesOf.get(sweep)!.get(callOf(point))!;
}

export class Expectation {
  private readonly levels = new Map<string, LevelName[]>();

  constructor(
    readonly fabric: Fabric,
    readonly catalog: Catalog,
  ) {}

  /** As a fraction of the time. */
  errorOf(sweep: Sweep, bytes: number): number {
    const { errorPercent } = evidenceFor(this.fabric, callNameOf(sweep.operation), sweep.topology, bytes);
    // A fit may be much worse on one shape than on average.
    const own = this.logsLike(sweep).map((log) => log.errorPercent);
    return Math.max(errorPercent, own.length > 0 ? median(own) : 0) / 100;
  }

  /** For each log of the fit that ran about the same largest calls as a sweep: their time over the fitted one. */
  earlierRatios(sweep: Sweep): number[] {
    const { bytes } = sweep.points.at(-1)!;
    return this.logsLike(sweep).flatMap(({ maxBytes, largestRatio }) =>
      largestRatio && Math.abs(Math.log2(maxBytes / bytes)) < NEAR_DOUBLINGS ? largestRatio : [],
    );
  }

  /** Whether the fabric was fitted to this collective at this size, on this shape or on smaller and larger ones. */
  hasMeasured({ operation, topology }: Sweep, bytes: number): boolean {
    return evidenceFor(this.fabric, callNameOf(operation), topology, bytes).kind === 'measured';
  }

  /** Whether the fabric is a fit that does not say how far it is from each of its logs, as a preset's does not. */
  get isRoughFit(): boolean {
    return this.fabric.fittedTo.some(({ largestRatio }) => largestRatio === undefined);
  }

  /** The levels that a call on this topology crosses, innermost first. */
  levelsOf(topology: Topology): LevelName[] {
    return getOrInsert(this.levels, shapeOf(topology), () => {
      const crossed = [0, topology.length - 1].flatMap((rank) => this.levelsFrom(topology, rank));
      return LEVEL_NAMES.filter((level) => crossed.includes(level));
    });
  }

  /** The ranks that the first reaches by one level, and those inside it. */
  partWithin(topology: Topology, level: LevelName): Topology {
    const inner = [undefined, ...LEVEL_NAMES.slice(0, LEVEL_NAMES.indexOf(level) + 1)];
    const levels = this.levelsFrom(topology, 0);
    return topology.filter((_, rank) => inner.includes(levels[rank]));
  }

  /** The same fabric, with the links of one level so many times slower. */
  slowed(level: LevelName, slowdown: number): Fabric {
    const figures = this.fabric[level]!;
    return { ...this.fabric, [level]: { ...figures, bandwidthGBps: figures.bandwidthGBps / slowdown } };
  }

  private logsLike({ operation, topology, algorithm }: Sweep): FittedLog[] {
    const [name, shape] = [callNameOf(operation), shapeOf(topology)];
    const { fittedTo, isAltered } = this.fabric;
    const isLike = (log: FittedLog): boolean =>
      log.collective === name && log.shape === shape && (log.algorithm ?? algorithm) === algorithm;
    return isAltered ? [] : fittedTo.filter(isLike);
  }

  /** By rank, the level between it and `from`. */
  private levelsFrom(topology: Topology, from: number): (LevelName | undefined)[] {
    const network = networkOf({ ...this.fabric, overrides: [], leaf: undefined }, topology);
    return topology.map((seat, rank) => (rank === from ? undefined : network.route(topology[from], seat).level));
  }
}
