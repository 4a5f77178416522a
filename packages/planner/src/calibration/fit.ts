// Fits parameters to measured times, in two regimes of size. The fit works on logarithms, of the times and of the
// parameters, and pulls each parameter a little towards a prior. So what the logs cannot tell stays where it was.
import { levenbergMarquardt } from 'ml-levenberg-marquardt';
import { ascending, getOrInsert, range } from '@hccl/base';
import { LEVEL_NAMES, type CallClass, type Regime } from '@hccl/fabric';
import { CALL_INDEX, PARAMETER_COUNT, indexOfTerm, type FitParameters } from './parameters.js';
import type { Formula } from './formula.js';

export type NcclAlgo = NonNullable<Regime['ncclAlgo']>;

export interface Observation {
  call: CallClass;
  timeUs: number;
  /** By what stands in for NCCL's all-reduce. For any other call, both are one object. */
  models: Record<NcclAlgo, Model>;
}

export interface Model {
  formula: Formula;
  /** The simulator's time over the formula's, as last seen. */
  correction: number;
}

export interface RegimeFit {
  parameters: FitParameters;
  ncclAlgo: NcclAlgo;
}

export interface TwoRegimes {
  upToBytesPerRank: number;
  small: RegimeFit;
  large: RegimeFit;
}

// A fit's loss is the sum of its errors, as shares of the times. These are in the same unit.
/** For the square of each parameter's logarithm over its prior's. */
const PRIOR_LOSS = 0.01;
/** The same for a parameter that the logs can hardly tell from another, and for each observation. */
const DOUBTFUL_PRIOR_LOSS = 0.02;
/** For leaving the prior's threshold, or its stand-in. */
const CHANGE_LOSS = 0.2;
/** Errors below this count by their square and the rest by their size, so that one odd row does not bend the fit. */
const SMOOTH_ERROR = 0.03;

const RATES = LEVEL_NAMES.map((level) => indexOfTerm(level, 'usPerByte'));
const INSIDE_RATE = indexOfTerm('intraServer', 'usPerByte');

const GUESSED_CALL_SHARE = 0.5;
const MAX_GUESSED_CALL_US = 60;
const ITERATIONS = 25;
/** No parameter moves further from its prior than e to this power. */
const MAX_LOG_CHANGE = 12;
const MIN_SIZES_IN_REGIME = 3;
const MIN_SIZE_RATIO = 1.05;
/** Thresholds are tried this many sizes apart, and then one by one around the best. */
const THRESHOLD_STRIDE = 3;

export type Scored<T> = T & { loss: number };

/** Its square is the loss of an error. */
const residualOf = (logError: number): number =>
  Math.sign(logError) * Math.sqrt(Math.hypot(logError, SMOOTH_ERROR) - SMOOTH_ERROR);

export const bestOf = <T extends { loss: number }>(fits: T[]): T =>
  fits.reduce((best, fit) => (fit.loss < best.loss ? fit : best));

export class Fitter {
  constructor(private readonly maySplit: boolean) {}

  /** One set of parameters for all sizes. No link is then faster than in `fastest`. */
  fitOne(observations: Observation[], prior: RegimeFit, fastest?: FitParameters): Scored<RegimeFit> {
    const hasChoice = observations.some(({ models }) => models.ring !== models.tree);
    const choices: NcclAlgo[] = hasChoice ? ['ring', 'tree'] : [prior.ncclAlgo];
    return bestOf(
      choices.map((ncclAlgo) => {
        const { parameters, loss } = this.fitParameters(observations, prior.parameters, ncclAlgo, fastest);
        return { parameters, ncclAlgo, loss: loss + (ncclAlgo === prior.ncclAlgo ? 0 : CHANGE_LOSS) };
      }),
    );
  }

  fitTwo(observations: Observation[], prior: TwoRegimes): Scored<TwoRegimes> {
    if (!this.maySplit) {
      const { loss, ...all } = this.fitOne(observations, prior.large);
      return { upToBytesPerRank: 0, small: all, large: all, loss };
    }
    const splitAt = (upToBytesPerRank: number): Scored<TwoRegimes> => {
      const isSmall = ({ call }: Observation): boolean => call.bytesPerRank <= upToBytesPerRank;

      const large = this.fitOne(
        observations.filter((each) => !isSmall(each)),
        prior.large,
      );
      const small = this.fitOne(observations.filter(isSmall), prior.small, large.parameters);
      const changeLoss = upToBytesPerRank === prior.upToBytesPerRank ? 0 : CHANGE_LOSS;
      return { upToBytesPerRank, small, large, loss: small.loss + large.loss + changeLoss };
    };
    const thresholds = thresholdsAmong(observations);
    const tried = new Map<number, Scored<TwoRegimes>>();
    const bestSplit = (candidates: number[]): Scored<TwoRegimes> =>
      bestOf(candidates.map((threshold) => getOrInsert(tried, threshold, () => splitAt(threshold))));
    const rough =
      thresholds.length > 0 ? bestSplit(thresholds.filter((_, i) => i % THRESHOLD_STRIDE === 0)) : undefined;
    const at = thresholds.indexOf(rough?.upToBytesPerRank ?? 0);
    return bestSplit([prior.upToBytesPerRank, ...thresholds.filter((_, i) => Math.abs(i - at) < THRESHOLD_STRIDE)]);
  }

  private fitParameters(
    observations: Observation[],
    prior: FitParameters,
    ncclAlgo: NcclAlgo,
    fastest: FitParameters | undefined,
  ): Scored<{ parameters: FitParameters }> {
    const models = observations.map((each) => each.models[ncclAlgo]);
    const free = range(PARAMETER_COUNT).filter((i) => prior[i] > 0 && models.some(({ formula }) => formula.uses(i)));
    const parametersOf = (logChanges: number[]): FitParameters => {
      const parameters = [...prior];
      free.forEach((index, i) => (parameters[index] *= Math.exp(logChanges[i])));
      return parameters;
    };
    if (observations.length === 0) return { parameters: prior, loss: 0 };
    // In a call across servers, slow links inside them look just like slow links between them.
    const isDoubtful = observations.every(({ call }) => call.spansServers);
    const pulls = free.map((index) =>
      Math.sqrt(isDoubtful && index === INSIDE_RATE ? DOUBTFUL_PRIOR_LOSS * observations.length : PRIOR_LOSS),
    );
    const floors = free.map((index) =>
      fastest && RATES.includes(index) ? Math.log(fastest[index] / prior[index]) : -MAX_LOG_CHANGE,
    );
    // The solver finds only the nearest minimum, and the shortest time tells most about the cost of a call.
    const shortestUs = Math.min(...observations.map(({ timeUs }) => timeUs));
    const guessedCallChange = Math.log(
      Math.min(MAX_GUESSED_CALL_US, GUESSED_CALL_SHARE * shortestUs) / prior[CALL_INDEX],
    );
    // To the solver, each observation and then each prior is a point that should be 0.
    const residuals = (logChanges: number[]): ((point: number) => number) => {
      const parameters = parametersOf(logChanges);
      return (point) => {
        if (point >= models.length) return pulls[point - models.length] * logChanges[point - models.length];
        const { formula, correction } = models[point];
        return residualOf(Math.log((correction * formula.timeUs(parameters)) / observations[point].timeUs));
      };
    };
    const points = range(models.length + free.length);
    const { parameterValues, parameterError } = levenbergMarquardt({ x: points, y: points.map(() => 0) }, residuals, {
      initialValues: free.map((index, i) => (index === CALL_INDEX ? guessedCallChange : Math.max(0, floors[i]))),
      minValues: floors,
      maxValues: free.map(() => MAX_LOG_CHANGE),
      damping: 1,
      dampingStepDown: 3,
      gradientDifference: 1e-3,
      maxIterations: ITERATIONS,
    });
    return { parameters: parametersOf(parameterValues), loss: parameterError };
  }
}

/** Midway between neighbouring sizes, on a logarithmic scale. Sizes that differ only by rounding count as one. */
function thresholdsAmong(observations: Observation[]): number[] {
  const sizes = ascending(observations.map(({ call }) => call.bytesPerRank));
  const gaps = sizes
    .slice(1)
    .flatMap((size, i) => (size > MIN_SIZE_RATIO * sizes[i] ? Math.ceil(Math.sqrt(size * sizes[i])) : []));
  return gaps.slice(MIN_SIZES_IN_REGIME - 1, Math.max(0, gaps.length - MIN_SIZES_IN_REGIME + 1));
}
