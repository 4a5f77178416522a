// What the packages above may use of this one.
export { oursForTemplate } from './algo-executors.js';
export {
  allowedPorts,
  chosenInterface,
  DEFAULT_PORT,
  formatAddress,
  isLoopback,
  rootAddress,
  type Address,
} from './addresses.js';
export { describeAlgoSetting, HCCL_NAMES, parseAlgoSetting, type AlgoSetting, type Levels } from './algo-setting.js';
export {
  type CallRecording,
  INLINE_TABLE_VARIABLE,
  RECORD_VARIABLE,
  type RecordedOp,
  recordFileOf,
  type Report,
  REPORT_JOINS_VARIABLE,
  REPORT_MARK,
  REPORT_VARIABLE,
  reportToLauncher,
  TRACE_VARIABLE,
  type TraceRecord,
} from './launch-contract.js';
export { launchedRank, variable, type Environment } from './launchers.js';
export {
  DETERMINISTIC_MODES,
  DILATION,
  MAX_ROUND_MIB,
  parseDeterministic,
  readSettings,
  REJOIN_VARIABLE,
  type RoundSizes,
  roundSizesOf,
  type SettingOptions,
  type Settings,
  VARIABLES,
} from './settings.js';
export { givenToken, type Security, securityFor } from './security.js';
export { hostsSlurmRoot } from './slurm.js';
export { newToken } from './token-file.js';
export { tableInEnvironment } from './table-variables.js';
