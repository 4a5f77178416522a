// The entry point `hccl-node/algorithms`.
import { check, checkOptions, HcclError, MIB, range, rankBelow, WHOLE_NUMBER } from '@hccl/base';
import { MAX_ROUND_MIB, parseShape } from '@hccl/cluster';
import { fabricFor, Network } from '@hccl/fabric';
import {
  type Algorithm,
  Catalog,
  type Collective,
  COLLECTIVES,
  defineAlgorithm,
  parseCollective,
  proveOn,
  UNEVEN_AND_EVEN_SHAPES,
} from '@hccl/schedule';
import { predict } from './predict.js';
import { Selector } from './selector.js';
import { problemOfBytes } from './sizes.js';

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

const ROUND_BYTES = MAX_ROUND_MIB * MIB;
const FP32_BYTES = 4;

/** Predicts the emulated time of one fp32 call, by an algorithm, a built-in one's name, or `auto`. */
export function simulate(algorithm: Algorithm | string, options: SimulateOptions): Simulated {
  checkOptions(options, new Set(['collective', 'shape', 'bytes', 'fabric', 'root']), 'simulate');
  const { bytes, root = 0 } = options;
  const collective = parseCollective(options.collective);
  const topology = parseShape(options.shape);
  const network = new Network(fabricFor(options.fabric, topology.length));
  check('simulate: bytes', bytes, WHOLE_NUMBER);
  check('simulate: root', root, rankBelow(topology.length));
  const problem = problemOfBytes(collective, topology, bytes, FP32_BYTES, root);
  let subject: Algorithm;
  if (algorithm === 'auto') subject = new Selector(new Catalog(), topology, network, ROUND_BYTES).choose(problem);
  else if (typeof algorithm === 'string') subject = new Catalog().fitting(algorithm, collective, topology);
  else {
    subject = defineAlgorithm(algorithm);
    verify(subject, { shapes: [options.shape], collectives: [collective] });
  }
  const { predictedUs, steps } = predict(subject, problem, network, ROUND_BYTES);
  return { predictedUs, steps };
}
