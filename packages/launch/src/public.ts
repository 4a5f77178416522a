// The entry point `hccl-node/testing`.
export { type RanksOptions, runRanks, startRanks } from './harness.js';
export type { Fault, Ranks, RankView } from './ranks.js';
