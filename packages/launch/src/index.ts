export { type JobOptions, LocalJob } from './local-job.js';
export { supervise, type Verdict } from './supervise.js';
