// Fits a fabric to sweeps from real hardware. All sweeps are first fitted together, and each collective then on its own,
// with that as its prior. The fit is of closed formulas, which the simulator then corrects. The errors are the simulator's.
import { badArgument, KIB, mean, show } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { LEVEL_NAMES, loadFabric, regimeMatches, type Fabric, type LevelName } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { callNameOf } from '../call-costs.js';
import type { Sweep } from '../logs/sweep.js';
import { fitCollectives } from './collective-fits.js';
import { indexOfTerm, startingParameters, type Omission } from './parameters.js';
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
    const byTree = ring.algorithmFor(point) === tree.algorithmFor(point) ? byRing : modelOf(tree);
    return { call: ring.classOf(point), timeUs: point.timeUs, models: { ring: byRing, tree: byTree } };
  });
}

class Calibrator {
  private readonly observations: Observation[];
  private readonly levels: LevelName[];
  private readonly fitter: Fitter;
  private pooled!: TwoRegimes;
  private groups: GroupFit[] = [];

  constructor(
    private readonly base: Fabric,
    private readonly sweeps: Sweep[],
    private readonly catalog: Catalog,
    private readonly omitted: Omission | undefined,
  ) {
    this.observations = sweeps.flatMap((sweep) => observationsOf(sweep, base, catalog));
    const isCrossed = (level: LevelName): boolean =>
      this.observations.some(({ models }) => models.ring.formula.uses(indexOfTerm(level, 'usPerByte')));
    this.levels = LEVEL_NAMES.filter(isCrossed);
    this.fitter = new Fitter(omitted !== 'regimes');
  }

  run(): Calibration {
    const passes: Calibration[] = [];
    do {
      this.fit();
      passes.push(this.evaluate());
    } while (passes.length < MAX_PASSES && this.correct(passes.at(-1)!) > MAX_MEAN_CORRECTION);

    return passes.sort((a, b) => a.errorPercent - b.errorPercent)[0];
  }

  private fit(): void {
    const { fitter, observations } = this;
    // A library gives a lone send fewer channels than a collective, so sends would make the links seem slow.
    const collectives = observations.filter(({ call }) => call.name !== 'sendrecv');
    const all = collectives.length > 0 ? collectives : observations;
    const { parameters } = fitter.fitOne(all, {
      parameters: startingParameters(this.base, this.omitted),
      ncclAlgo: 'ring',
    });
    const smallAlgo = this.base.library === 'nccl' ? 'tree' : 'ring';
    const pooled = fitter.fitTwo(all, {
      upToBytesPerRank: USUAL_THRESHOLD_BYTES,
      small: { parameters, ncclAlgo: smallAlgo },
      large: { parameters, ncclAlgo: 'ring' },
    });
    this.pooled = pooled;
    this.groups = this.sweeps.length > 1 ? fitCollectives(fitter, observations, pooled) : [];
  }

  private evaluate(): Calibration {
    const { base, levels, sweeps } = this;
    const fabric = fittedFabric(
      base,
      levels,
      this.pooled,
      this.groups,
      this.observations.map(({ call }) => call.name),
    );
    const comparison = compareSweeps(fabric, sweeps, this.catalog);
    const fittedTo = comparison.sweeps.map(({ sweep: { file, operation, topology, points }, errorPercent }) => ({
      file,
      collective: callNameOf(operation),
      shape: shapeOf(topology),
      minBytes: points[0].bytes,
      maxBytes: points.at(-1)!.bytes,
      errorPercent: Number(errorPercent.toFixed(1)),
    }));
    return { ...comparison, levels, fabric: { ...fabric, fittedTo } };
  }

  /** Makes each formula agree with the simulator at the present fit. Gives how far apart they were, on average. */
  private correct({ sweeps }: Calibration): number {
    const simulatedUs = sweeps.flatMap(({ predictedUs }) => predictedUs);
    const gaps = this.observations.map(({ call, models }, i) => {
      const { upToBytesPerRank, small, large } =
        this.groups.find(({ matches }) => regimeMatches(matches, call)) ?? this.pooled;
      const { parameters, ncclAlgo } = call.bytesPerRank <= upToBytesPerRank ? small : large;
      const model = models[ncclAlgo];
      const before = model.correction;
      model.correction = simulatedUs[i] / model.formula.timeUs(parameters);
      return Math.abs(model.correction / before - 1);
    });
    return mean(gaps);
  }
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

/** `base` gives the wiring, and the figures of levels that no sweep crosses. `omitted` shows what a term is worth. */
export function calibrate(
  sweeps: Sweep[],
  base: Fabric | undefined,
  catalog: Catalog,
  omitted?: Omission,
): Calibration {
  return new Calibrator(baseFor(sweeps, base, catalog), sweeps, catalog, omitted).run();
}
