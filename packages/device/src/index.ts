// What the packages above may use of this one.
export { Allocator } from './allocator.js';
export { type Allocation, copyBytes } from './arrays.js';
export { Bridge } from './bridge.js';
export { decode, encode } from './codec.js';
export { Device, type KernelThread, type LaunchOptions, type MemoryInfo } from './device.js';
export {
  ARRAY_CLASSES,
  type ArrayOf,
  bytesIn,
  checkDtype,
  type DType,
  dtypeOf,
  DTYPES,
  elementBytesOf,
  isHalf,
  OPS,
  type ReduceOp,
  type TypedArray,
  view,
} from './dtype.js';
export { checkAttached, HeldArray } from './held-array.js';
export { unpackArguments } from './kernel-arguments.js';
export { type Kernels, loadKernels, Reducer } from './kernels.js';
export type { MailReader, MailWriter } from './mailbox.js';
export { type Area, createHeap, INBOX, reserveHeap, type SharedHeap, WORKSPACE } from './memory.js';
export {
  type BundleSpec,
  type CallArguments,
  type Command,
  type CopyDirection,
  type CopySpec,
  type KernelLaunch,
  NEEDS_STAGING,
  NO_ROUND,
  type Notice,
  type OpCommand,
  PRESTAGED,
  RECV_STAGED,
  SEND_STAGED,
  SHARED_RESULT,
} from './protocol.js';
export type { CopyOptions } from './queued-copy.js';
export { type Remote, Rpc, type Service } from './rpc.js';
export { checkStream, Event, Mark, QueuedOp, type Settlement, Stream } from './stream.js';
export { type DeviceMail, type DeviceThreadData, openDeviceMail, startDeviceThread } from './thread-pair.js';
export { startThread } from './threads.js';
