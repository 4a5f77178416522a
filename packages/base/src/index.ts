// What the packages above may use of this one.
export { AccessHistory, type Span } from './access-history.js';
export {
  check,
  checkOptions,
  LIST,
  mustBe,
  oneOf,
  POSITIVE_NUMBER,
  rankBelow,
  rule,
  type Rule,
  TEXT,
  TIMEOUT,
  WHOLE_NUMBER,
  wholeNumberIn,
} from './checks.js';
export { answerTimeout, type Clock, repeat, sleep, type Timer } from './clock.js';
export { Deferred, ignore } from './deferred.js';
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
export { IdMap } from './id-map.js';
export { ascending, clamp, firstIndex, groupBy, largest, median, range, remove, runningTotals, sum } from './lists.js';
export { createLog, type Log, LOG_LEVELS, type LogLevel, type LogSink, logToStderr, parseLogLevel } from './log.js';
export { getOrInsert, memoize } from './maps.js';
export { importModule, moduleUrl, ownFile, pathOf } from './modules.js';
export { Queue } from './queue.js';
export { MAX_TIMER_MS, systemClock } from './system-clock.js';
export { formatBytes, nameRanks, plural, printable, ranksHave, seconds, show } from './text.js';
export { TimeHeap } from './time-heap.js';
export { KIB, MIB } from './units.js';
export { DOUBLE_ZERO, narrowIfWhole } from './v8-hints.js';
export { VERSION } from './version.js';
export { Timeline, VirtualClock } from './virtual-clock.js';
