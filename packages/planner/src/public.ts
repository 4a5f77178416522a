// The entry point `hccl-node/algorithms`.
import { badArgument, check, checkOptions, LIST, rankBelow, WHOLE_NUMBER } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import {
  type Algorithm,
  Catalog,
  type Collective,
  COLLECTIVES,
  defineAlgorithm,
  isChoice,
  parseCollective,
} from '@hccl/schedule';
import { ClusterModel } from './cluster-model.js';
import { THOROUGH_BUDGET } from './round-model.js';
import { leastBytesOf, problemOfBytes } from './sizes.js';
import { FP32_SUM } from './vendors/call.js';
import { fitsNothing, proveSubject, subjectOf, topologiesOf, usualShapes } from './verification.js';

export { type Algorithm, defineAlgorithm };
export { loadPlugin } from './plugins.js';
export type { Link } from '@hccl/cluster';
export type { Slice, Slices } from '@hccl/schedule';
export type { Pairs, Parts, Team } from '@hccl/schedule';

export interface VerifyOptions {
  /** As `--shape` spells them. By default 1 to 16 ranks in one server, and a range of even and uneven clusters. */
  shapes?: readonly (string | number)[];
  /** By default, all that the algorithm offers. */
  collectives?: readonly string[];
  /** What `team.link` and the leaves come from; `a2` by default. */
  fabric?: string | object;
  /** Algorithms that a name may stand for, or be composed of. */
  plugins?: readonly Algorithm[];
}

export interface SimulateOptions {
  collective: string;
  shape: string | number;
  /** The size of the larger buffer. */
  bytes: number;
  fabric?: string | object;
  root?: number;
  /** Algorithms that a name may stand for or be composed of, and that `auto` weighs. */
  plugins?: readonly Algorithm[];
}

export interface Simulated {
  predictedUs: number;
  steps: number;
}

function catalogOf(what: string, plugins: readonly Algorithm[] = []): Catalog {
  check(`${what}: plugins`, plugins, LIST);
  if (plugins.some((each) => typeof each === 'string' || each instanceof URL || each instanceof Promise))
    throw badArgument(`${what}: plugins must be algorithms, such as await loadPlugin(path) gives`);
  return new Catalog(plugins.map(defineAlgorithm));
}

/** A built-in algorithm or a composition, whose methods a plug-in may call on any team. */
export function builtIn(name: 'mesh'): Required<Omit<Algorithm, 'fits' | 'minBytes' | 'maxBytes'>>;
export function builtIn(
  name: 'ring' | 'double-ring' | 'rhd' | 'nhr' | 'nb',
): Required<Omit<Algorithm, 'fits' | 'minBytes' | 'maxBytes' | 'allToAll'>>;
export function builtIn(name: string): Algorithm;
export function builtIn(name: string): Algorithm {
  const catalog = new Catalog();
  if (isChoice(name)) throw badArgument(`builtIn: ${name} is a choice among algorithms, and has no steps of its own`);
  // The signs of a composition may not be in a plug-in's name.
  return { ...catalog.get(name), name: name.replace(/[+@]/g, '-') };
}

/** Proves an algorithm, or one that a name stands for. A flaw throws an `HcclError` with its rank, step and slice. */
export function verify(algorithm: Algorithm | string, options: VerifyOptions = {}): { proofs: number } {
  checkOptions(options, new Set(['shapes', 'collectives', 'fabric', 'plugins']), 'verify');
  const catalog = catalogOf('verify', options.plugins);
  const subject = typeof algorithm === 'string' ? catalog.get(algorithm) : defineAlgorithm(algorithm);
  const topologies = topologiesOf(loadFabric(options.fabric), options.shapes ?? usualShapes(16));
  const collectives: readonly Collective[] = options.collectives?.map(parseCollective) ?? COLLECTIVES;
  const { proofs, flaw } = proveSubject(subjectOf(subject), topologies, collectives);
  if (flaw || proofs === 0) throw flaw ?? fitsNothing(subject.name);
  return { proofs };
}

const FP32_BYTES = 4;

/** Predicts the emulated time of one fp32 call, by an algorithm, the name of one or of a composition, `auto` or `library`. */
export function simulate(algorithm: Algorithm | string, options: SimulateOptions): Simulated {
  checkOptions(options, new Set(['collective', 'shape', 'bytes', 'fabric', 'root', 'plugins']), 'simulate');
  const { bytes, root = 0 } = options;
  const collective = parseCollective(options.collective);
  const network = networkOf(loadFabric(options.fabric), parseShape(options.shape));
  const { topology } = network;
  check('simulate: bytes', bytes, WHOLE_NUMBER);
  check('simulate: root', root, rankBelow(topology.length));
  const runnable = bytes && Math.max(bytes, leastBytesOf(collective, topology.length, FP32_BYTES));
  const problem = problemOfBytes(collective, topology, runnable, FP32_BYTES, root);
  const model = new ClusterModel({ network, catalog: catalogOf('simulate', options.plugins) });
  const asked = typeof algorithm === 'string' ? algorithm : defineAlgorithm(algorithm);
  if (typeof asked !== 'string')
    verify(asked, { shapes: [options.shape], collectives: [collective], fabric: options.fabric });
  const call = model.resolveCall({ ...FP32_SUM, problem, algorithm: asked });
  const { predictedUs, steps } = model.predictor.predict(call, THOROUGH_BUDGET);
  return { predictedUs, steps };
}
