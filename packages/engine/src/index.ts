// What the packages above may use of this one.
export {
  ANY_PEER,
  type CallKind,
  type CallSpec,
  type ControlKind,
  isCollective,
  isControlCall,
  isPointToPoint,
  type Layout,
  MAX_TAG,
  stagedOffsets,
} from './contract/call-spec.js';
export {
  lengthInSlot,
  MAX_SLOT_LENGTH,
  OVERFLOW_ROUND,
  overflows,
  SLOT_BYTES,
  SLOT_HEADER_BYTES,
} from './contract/object-slots.js';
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
