// An entry point of its own, so that ranks never load the libraries that only calibration needs.
export { readSweeps, type Sweep } from '../logs/sweep.js';
export type { Labels } from '../logs/table.js';
export { calibrate, compareSweeps, type Calibration, type FittedSweep } from './calibrate.js';
export { doubtsAbout } from './doubts.js';
