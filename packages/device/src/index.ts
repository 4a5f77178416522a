// What the packages above may use of this one.
export { extentOf, isSameMemory, MemoryHistories, overlap, type Extent } from './aliasing.js';
export { Allocator } from './allocator.js';
export { copyBytes, type Allocation } from './arrays.js';
export { Bridge, type OpEvents } from './bridge.js';
export { decode, encode } from './codec.js';
export { Device, type KernelThread, type LaunchOptions, type MemoryInfo } from './device.js';
export { checkHalfType, keepHalfType, keptDtypeOf } from './half-types.js';
export { checkAttached, HeldArray } from './held-array.js';
export { unpackArguments } from './kernel-arguments.js';
export { findStrippedParts, restoreStrippedParts, type StrippedParts } from './stripped-parts.js';
export { loadKernels, Reducer, scaleForMeanOf, type Kernels } from './kernels.js';
export type { MailReader, MailWriter } from './mailbox.js';
export { createHeap, INBOX, reserveHeap, WORKSPACE, type Area, type SharedHeap } from './memory.js';
export type { Access, MissingResults } from './missing-results.js';
export {
  NEEDS_STAGING,
  NO_ROUND,
  PRESTAGED,
  RECV_STAGED,
  SEND_STAGED,
  SHARED_RESULT,
  type Acknowledgement,
  type Aftermath,
  type BundleSpec,
  type CallArguments,
  type Command,
  type CopyDirection,
  type CopySpec,
  type Dependencies,
  type KernelLaunch,
  type Notice,
  type OpCommand,
  type SpecDefinition,
} from './protocol/commands.js';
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
  perRoundOf,
  stagedOffsets,
} from './protocol/call-spec.js';
export {
  lengthInSlot,
  MAX_SLOT_LENGTH,
  OVERFLOW_ROUND,
  overflows,
  SLOT_BYTES,
  SLOT_HEADER_BYTES,
} from './protocol/object-slots.js';
export {
  COMM_SERVICE,
  drainLimitMs,
  FAULT_SERVICE,
  HOST_SERVICE,
  MEASURE_SERVICE,
  type CommService,
  type FaultService,
  type GrowthAttempt,
  type HostService,
  type JoinConfig,
  type Joined,
  type LinkStats,
  type MeasureService,
  type Overrides,
  type Signature,
  type Stats,
} from './protocol/services.js';
export type { CopyOptions } from './queued-copy.js';
export { Rpc, type Remote, type Service } from './rpc.js';
export {
  reportByStream,
  checkStream,
  Event,
  Mark,
  QueuedOp,
  Stream,
  wasThrownSync,
  type Settlement,
} from './stream.js';
export { openDeviceMail, startDeviceThread, type DeviceMail, type DeviceThreadData } from './thread-pair.js';
export { startThread } from './threads.js';
export { deferredFor, followUnwatched, whenWatched } from './watched-promise.js';
