export { barrierPlan } from './agreement.js';
export { type Algorithm, defineAlgorithm, type Pattern, PATTERNS } from './algorithm.js';
export { strict } from './algorithms/strict.js';
export { Catalog, isTiered } from './catalog.js';
export {
  blockCount,
  type Collective,
  COLLECTIVES,
  countInRound,
  meanCount,
  offers,
  parseCollective,
  patternOf,
  type Problem,
  roundCount,
  roundOf,
  roundsOf,
  scheduleOf,
  traitsOf,
  widthOf,
} from './collectives.js';
export { chunkBytesOf, lower } from './lower.js';
export { type Place, type Plan, pointToPointPlan, type Task, type Traffic } from './plan.js';
export { proveCall, proveOn, provePlugins, UNEVEN_AND_EVEN_SHAPES } from './proofs.js';
export { countOf, type Slice, type Slices } from './slices.js';
export { type Pairs, type Parts, type Schedule, type Step, Team, wrap } from './team.js';
export { prove } from './verifier.js';
export { CACHE_BYTES, wavesOf } from './waves.js';
