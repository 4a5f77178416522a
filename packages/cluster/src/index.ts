// What the packages above may use of this one.
export {
  type Address,
  allowedPorts,
  checkExposure,
  chosenInterface,
  DEFAULT_PORT,
  formatAddress,
  isLoopback,
  rootAddress,
} from './addresses.js';
export { type AlgoSetting, describeAlgoSetting, HCCL_NAMES, type Levels, parseAlgoSetting } from './algo-setting.js';
export { anyList, closedObject, decimal, label, readFields, whole } from './fields.js';
export { parseJson, readJson, Source } from './json-file.js';
export {
  INLINE_TABLE_VARIABLE,
  type Report,
  REPORT_MARK,
  REPORT_VARIABLE,
  reportToLauncher,
  TRACE_VARIABLE,
  type TraceRecord,
} from './launch-contract.js';
export { type Environment, launchedRank, variable } from './launchers.js';
export { awaitRankTable, type RankTable, readRankTable } from './rank-table.js';
export {
  DETERMINISTIC_MODES,
  MAX_ROUND_MIB,
  parseDeterministic,
  readSettings,
  roundBytesOf,
  type SettingOptions,
  type Settings,
  VARIABLES,
} from './settings.js';
export { parseShape, tableFor } from './shape.js';
export { hostsSlurmRoot } from './slurm.js';
export { MAX_RANKS, podsOf, type Seat, seatRanks, serversOf, shapeOf, type Topology } from './topology.js';
