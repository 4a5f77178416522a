// Fits a fabric to sweeps from real hardware. All sweeps are first fitted together, and each collective then on its own,
// with that as its prior. The fit is of closed formulas, which the simulator then corrects. The errors are the simulator's.
import { badArgument, KIB, mean, show } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { LEVEL_NAMES, loadFabric, regimeMatches, type Fabric, type FittedLog, type LevelName } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { callNameOf } from '../call-costs.js';
import { largestRatioOf } from '../logs/largest-calls.js';
import type { Sweep } from '../logs/sweep.js';
import { fitCollectives } from './collective-fits.js';
import { indexOfTerm, startingParameters, type FitParameters, type Omission } from './parameters.js';
import { bestOf, Fitter, type Model, type Observation, type TwoRegimes } from './fit.js';
import { fittedFabric, type GroupFit } from './fitted-fabric.js';
import { Subject } from './subject.js';

export interface FittedSweep {
  sweep: Sweep;
  /** By point. */
  predictedUs: number[];
  /** The mean of |predicted ÷ measured − 1|. */
  errorPercent: number;
}

export interface Calibration {
  fabric: Fabric;
  /** The levels that some sweep has crossed, and that were therefore fitted. */
  levels: LevelName[];
  sweeps: FittedSweep[];
  /** Over all points. */
  errorPercent: number;
}

/** Where the regimes part, if the logs do not say. */
const USUAL_THRESHOLD_BYTES = 64 * KIB;
/** The fit is made again if the formulas are further than this from the simulator, on average. */
const MAX_MEAN_CORRECTION = 0.02;
const MAX_PASSES = 3;

const errorsOf = ({ sweep, predictedUs }: Omit<FittedSweep, 'errorPercent'>): number[] =>
  sweep.points.map(({ timeUs }, i) => 100 * Math.abs(predictedUs[i] / timeUs - 1));

/** How well a fabric predicts some sweeps, whether or not it was fitted to them. */
export function compareSweeps(
  fabric: Fabric,
  sweeps: Sweep[],
  catalog: Catalog,
): Pick<Calibration, 'sweeps' | 'errorPercent'> {
  const fitted = sweeps.map((sweep) => {
    const subject = new Subject(sweep, fabric, catalog);
    const predictedUs = sweep.points.map((point) => subject.predictedUs(point));
    return { sweep, predictedUs, errorPercent: mean(errorsOf({ sweep, predictedUs })) };
  });
  return { sweeps: fitted, errorPercent: mean(fitted.flatMap(errorsOf)) };
}

function observationsOf(sweep: Sweep, base: Fabric, catalog: Catalog): Observation[] {
  const [ring, tree] = (['ring', 'tree'] as const).map(
    (ncclAlgo) => new Subject(sweep, { ...base, regimes: [{ ncclAlgo }] }, catalog),
  );
  return sweep.points.map((point) => {
    const modelOf = (subject: Subject): Model => ({ formula: subject.formulaFor(point), correction: 1 });
    const byRing = modelOf(ring);
    const byTree = ring.callOf(point).algorithm === tree.callOf(point).algorithm ? byRing : modelOf(tree);
    return { call: ring.classOf(point), timeUs: point.timeUs, models: { ring: byRing, tree: byTree } };
  });
}

/** The fit of all observations together. */
function fitPooled(fitter: Fitter, observations: Observation[], base: Fabric, start: FitParameters): TwoRegimes {
  // A library gives a lone send fewer channels than a collective, so sends would make the links seem slow.
  const collectives = observations.filter(({ call }) => call.name !== 'sendrecv');
  const all = collectives.length > 0 ? collectives : observations;
  const { parameters } = fitter.fitOne(all, { parameters: start, ncclAlgo: 'ring' });
  return fitter.fitTwo(all, {
    upToBytesPerRank: USUAL_THRESHOLD_BYTES,
    small: { parameters, ncclAlgo: base.library === 'nccl' ? 'tree' : 'ring' },
    large: { parameters, ncclAlgo: 'ring' },
  });
}

const logOf = ({
  sweep: { file, operation, topology, points },
  predictedUs,
  errorPercent,
}: FittedSweep): FittedLog => ({
  file,
  collective: callNameOf(operation),
  shape: shapeOf(topology),
  minBytes: points[0].bytes,
  maxBytes: points.at(-1)!.bytes,
  errorPercent: Number(errorPercent.toFixed(1)),
  largestRatio: Number(largestRatioOf(points, predictedUs).toPrecision(3)),
});

/** Makes each formula agree with the simulator at the present fit. Gives how far apart they were, on average. */
function correct(observations: Observation[], simulatedUs: number[], pooled: TwoRegimes, groups: GroupFit[]): number {
  const gaps = observations.map(({ call, models }, i) => {
    const { upToBytesPerRank, small, large } = groups.find(({ matches }) => regimeMatches(matches, call)) ?? pooled;
    const { parameters, ncclAlgo } = call.bytesPerRank <= upToBytesPerRank ? small : large;
    const model = models[ncclAlgo];
    const before = model.correction;
    model.correction = simulatedUs[i] / model.formula.timeUs(parameters);
    return Math.abs(model.correction / before - 1);
  });
  return mean(gaps);
}

/** The product whose preset comes nearer to the largest call of each sweep. */
function likelierPreset(sweeps: Sweep[], catalog: Catalog): Fabric {
  const presets = ['a2', 'a3'].map(loadFabric).map((fabric) => {
    const gaps = sweeps.map((sweep) => {
      const point = sweep.points.at(-1)!;
      return Math.abs(Math.log(new Subject(sweep, fabric, catalog).predictedUs(point) / point.timeUs));
    });
    return { fabric, loss: mean(gaps) };
  });
  return bestOf(presets).fabric;
}

function baseFor(sweeps: Sweep[], given: Fabric | undefined, catalog: Catalog): Fabric {
  const [ofNccl, ofHccl] = ['nccl', 'hccl'].map((vendor) => sweeps.find((sweep) => sweep.vendor === vendor));
  if (ofNccl && ofHccl)
    throw badArgument(
      `${show(ofNccl.file)} is of NCCL and ${show(ofHccl.file)} of HCCL; calibrate each cluster by itself`,
    );
  if (given && !given.paced) throw badArgument('the fabric none paces nothing, so it cannot be the base of a fit');
  if (ofNccl) return { ...(given ?? loadFabric('gpu')), library: 'nccl' };
  if (!given) return likelierPreset(sweeps, catalog);
  return { ...given, library: ofHccl && given.library === 'nccl' ? 'a2' : (given.library ?? 'a2') };
}

/** `given` has the wiring, and the figures of levels that no sweep crosses. `omitted` shows what a term is worth. */
export function calibrate(
  sweeps: Sweep[],
  given: Fabric | undefined,
  catalog: Catalog,
  omitted?: Omission,
): Calibration {
  const base = baseFor(sweeps, given, catalog);
  const observations = sweeps.flatMap((sweep) => observationsOf(sweep, base, catalog));
  const measured = observations.map(({ call }) => call.name);
  const levels = LEVEL_NAMES.filter((level) =>
    observations.some(({ models }) => models.ring.formula.uses(indexOfTerm(level, 'usPerByte'))),
  );
  const fitter = new Fitter(omitted !== 'regimes');
  const passes: Calibration[] = [];
  for (let gap = Infinity; gap > MAX_MEAN_CORRECTION && passes.length < MAX_PASSES;) {
    const pooled = fitPooled(fitter, observations, base, startingParameters(base, omitted));
    const groups = sweeps.length > 1 ? fitCollectives(fitter, observations, pooled) : [];
    const fabric = fittedFabric(base, levels, pooled, groups, measured);
    const comparison = compareSweeps(fabric, sweeps, catalog);
    passes.push({ ...comparison, levels, fabric: { ...fabric, fittedTo: comparison.sweeps.map(logOf) } });
    const simulatedUs = comparison.sweeps.flatMap(({ predictedUs }) => predictedUs);
    gap = correct(observations, simulatedUs, pooled, groups);
  }
  return passes.sort((a, b) => a.errorPercent - b.errorPercent)[0];
}
