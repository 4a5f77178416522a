// What the packages above may use of this one.
export { defineAlgorithm, type Algorithm } from './algorithm.js';
export { star } from './algorithms/star.js';
export { strict } from './algorithms/strict.js';
export { averaged, type Blocks } from './averaging.js';
export { examine, offers, scheduleOf, stepsOf } from './build.js';
export { Catalog, isChoice, isTiered, type Choice } from './catalog.js';
export {
  blockCount,
  blocksOf,
  COLLECTIVES,
  longestCount,
  meanCount,
  parseCollective,
  patternOf,
  PATTERNS,
  traitsOf,
  widthOf,
  type Collective,
  type Pattern,
  type Problem,
} from './collectives.js';
export { directPlan, pointToPointPlan } from './direct.js';
export { type Flaw, originOf } from './flaw.js';
export { lower } from './lower.js';
export { type LoweringStyle, loweringStyleFor, UNPACED_STYLE } from './lowering-style.js';
export { type Move, movesOf } from './moves.js';
export { asModules, levelsIn } from './names.js';
export { PlanRun } from './plan-run.js';
export { isReceive, SIGNAL_STEP, type Place, type Plan, type Task, type Traffic } from './plan.js';
export { proveCall, proveOn, provePlugins, UNEVEN_AND_EVEN_SHAPES } from './proofs.js';
export { countInRound, elementsPerRound, roundCountOf, roundOf } from './rounds.js';
export { foldedScanPlan, scanPlan } from './scan.js';
export { hashOf, type Schedule, type Step } from './schedule.js';
export { barrierPlan } from './signals.js';
export { countOf, type Slice, type Slices } from './slices.js';
export { ALIGNMENT_BYTES, Team, wrap, type Pairs, type Parts } from './team.js';
export { prove } from './verifier.js';
export { CACHE_BYTES, wavesOf } from './waves.js';
