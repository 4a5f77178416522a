// What the packages above may use of this one.
export { type BenchEvent, type BenchJob, EVENT_MARK, type Operation, type Row, type Timing } from './job.js';
export { measure } from './measure.js';
export { busFactorOf, collectiveOf } from './problems.js';
