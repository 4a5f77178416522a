export { Allocator } from './allocator.js';
export { type Allocation, copyBytes } from './arrays.js';
export { decode, encode } from './codec.js';
export { type Defaults, Device, type KernelThread, type LaunchOptions, type MemoryInfo, theDevice } from './device.js';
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
export { MailReader, MailWriter } from './mailbox.js';
export { heapEnd, INBOX, INBOX_BYTES, IO_WORDS, TILES, TILES_BYTES } from './memory.js';
export {
  CALL,
  type Command,
  type DeviceStart,
  DONE,
  type KernelLaunch,
  MARK,
  type Notice,
  type OpCommand,
  STAGE,
  STAGED,
  type Transfer,
} from './protocol.js';
export { DeviceQueue } from './queue.js';
export { checkStream, Event, ignore, Outcome, Stream, Work } from './stream.js';
export { startThread } from './threads.js';
