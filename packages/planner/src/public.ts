// The entry point `hccl-node/algorithms`.
import { check, checkOptions, HcclError, range, rankBelow, WHOLE_NUMBER } from '@hccl/base';
import { parseShape, roundSizesOf } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import {
  Catalog,
  COLLECTIVES,
  defineAlgorithm,
  parseCollective,
  proveOn,
  UNEVEN_AND_EVEN_SHAPES,
  type Algorithm,
  type Collective,
} from '@hccl/schedule';
import { Predictor } from './predictor.js';
import { Selector } from './selector.js';
import { problemOfBytes } from './sizes.js';
import { FP32_SUM } from './vendors/call.js';

export { type Algorithm, defineAlgorithm };
export type { Slice, Slices } from '@hccl/schedule';
export type { Pairs, Parts, Team } from '@hccl/schedule';

export interface VerifyOptions {
  /** As `--shape` spells them. By default 1 to 16 ranks in one server, and a range of even and uneven clusters. */
  shapes?: readonly (string | number)[];
  /** By default, all that the algorithm offers. */
  collectives?: readonly string[];
}

export interface SimulateOptions {
  collective: string;
  shape: string | number;
  /** The size of the larger buffer. */
  bytes: number;
  fabric?: string | object;
  root?: number;
}

export interface Simulated {
  predictedUs: number;
  steps: number;
}

const algorithmOf = (given: Algorithm | string): Algorithm =>
  typeof given === 'string' ? new Catalog().get(given) : defineAlgorithm(given);

/** Proves an algorithm, or a built-in one by name. A flaw throws an `HcclError` with its rank, step and slice. */
export function verify(algorithm: Algorithm | string, options: VerifyOptions = {}): { proofs: number } {
  checkOptions(options, new Set(['shapes', 'collectives']), 'verify');
  const subject = algorithmOf(algorithm);
  const shapes = options.shapes ?? [...range(16).map((i) => i + 1), ...UNEVEN_AND_EVEN_SHAPES];
  const collectives: readonly Collective[] = options.collectives?.map(parseCollective) ?? COLLECTIVES;
  let proofs = 0;
  for (const shape of shapes) proofs += proveOn(subject, parseShape(shape), collectives);
  if (proofs === 0)
    throw new HcclError('HCCL_E_NOT_SUPPORT', `${subject.name} fits none of these shapes and collectives`);
  return { proofs };
}

const FP32_BYTES = 4;

/** Predicts the emulated time of one fp32 call, by an algorithm, a built-in one's name, `auto` or `library`. */
export function simulate(algorithm: Algorithm | string, options: SimulateOptions): Simulated {
  checkOptions(options, new Set(['collective', 'shape', 'bytes', 'fabric', 'root']), 'simulate');
  const { bytes, root = 0 } = options;
  const collective = parseCollective(options.collective);
  const network = networkOf(loadFabric(options.fabric), parseShape(options.shape));
  const { topology } = network;
  check('simulate: bytes', bytes, WHOLE_NUMBER);
  check('simulate: root', root, rankBelow(topology.length));
  const problem = problemOfBytes(collective, topology, bytes, FP32_BYTES, root);
  const catalog = new Catalog();
  const sizes = roundSizesOf();
  let subject: Algorithm;
  if (catalog.isChoice(algorithm))
    subject = new Selector(catalog, topology, network, sizes).resolve(algorithm, problem, FP32_SUM);
  else if (typeof algorithm === 'string') subject = catalog.fitting(algorithm, collective, topology);
  else {
    subject = defineAlgorithm(algorithm);
    verify(subject, { shapes: [options.shape], collectives: [collective] });
  }
  const { predictedUs, steps } = new Predictor(network, sizes).predict(subject, problem);
  return { predictedUs, steps };
}
