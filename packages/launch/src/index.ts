export { type JobOptions, LocalJob } from './local-job.js';
export { GRACE_MS, supervise, type Verdict } from './supervise.js';
