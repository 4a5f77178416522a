// What the packages above may use of this one.
export { type JobOptions, LocalJob } from './local-job.js';
export { GRACE_MS, runInForeground, STOP_SIGNALS } from './foreground.js';
export { traceOfJob, traceOfStep } from './trace.js';
export { type RankScript, pythonPath } from './programs.js';
