// What the packages above may use of this one.
export { type BenchEvent, type BenchJob, type Operation, type Row, type TimedRuns, type Timing } from './job.js';
export { checkFitsMachine } from './live-limits.js';
export { measure } from './measure.js';
export { busFactorOf, collectiveOf } from './problems.js';
export type { ReplayEvent, ReplayJob } from './replay.js';
