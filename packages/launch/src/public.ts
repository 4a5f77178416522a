// The entry point `hccl-node/testing`.
export { type Fault, type Ranks, type RanksOptions, type RankView, runRanks, startRanks } from './harness.js';
