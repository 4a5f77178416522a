// What the packages above may use of this one.
export {
  type CallKind,
  type CallSpec,
  isControlCall,
  isPointToPoint,
  type Layout,
  stagedOffsets,
} from './contract/call-spec.js';
export {
  COMM_SERVICE,
  type CommService,
  drainLimitMs,
  FAULT_SERVICE,
  type FaultService,
  HOST_SERVICE,
  type JoinConfig,
  type LinkStats,
  MEASURE_SERVICE,
  type MeasureService,
  type Overrides,
  type Signature,
  type Stats,
} from './contract/services.js';
