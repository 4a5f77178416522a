// What the packages above may use of this one.
export {
  isControlCall,
  isPointToPoint,
  stagedOffsets,
  type CallKind,
  type CallSpec,
  type Layout,
} from './contract/call-spec.js';
export {
  COMM_SERVICE,
  drainLimitMs,
  FAULT_SERVICE,
  HOST_SERVICE,
  MEASURE_SERVICE,
  type CommService,
  type FaultService,
  type JoinConfig,
  type Joined,
  type LinkStats,
  type MeasureService,
  type Overrides,
  type Signature,
  type Stats,
} from './contract/services.js';
