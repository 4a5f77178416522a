// What the packages above may use of this one.
export { type JobOptions, LocalJob } from './local-job.js';
export { GRACE_MS, supervise } from './supervise.js';
export { hasTrace, mergeTrace } from './trace.js';
export { type Program, pythonPath } from './programs.js';
