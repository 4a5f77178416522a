export { LONGEST_TIMER_MS, now } from './clock.js';
export {
  badArgument,
  badSetting,
  type ErrorRecord,
  fromRecord,
  HcclError,
  type HcclErrorCode,
  isSystemError,
  messageOf,
  systemCode,
  toRecord,
} from './errors.js';
export { fingerprint, hash32, hash52 } from './hash.js';
export { TimeHeap } from './heap.js';
export { IdMap } from './id-map.js';
export { ascending, Bag, firstIndex, groupBy, largest, median, obtain, Queue, range, remember, sum } from './lists.js';
export { createLog, type Log, LOG_LEVELS, type LogLevel, parseLogLevel } from './log.js';
export { importModule, ownFile } from './modules.js';
export { formatBytes, nameRanks, plural, printable, seconds, show } from './text.js';
export { VERSION } from './version.js';
