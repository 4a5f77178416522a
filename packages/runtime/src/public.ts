// The entry point `hccl-node`.
export { HcclError, type HcclErrorCode } from '@hccl/cluster';
export { decode, encode } from '@hccl/device';
export type {
  ArrayOf,
  Device,
  DType,
  Event,
  KernelThread,
  LaunchOptions,
  MemoryInfo,
  ReduceOp,
  Stream,
  TypedArray,
} from '@hccl/device';
export type { Communicator } from './host/communicator.js';
export { init, type InitOptions } from './host/init.js';
export type {
  AllToAllVOptions,
  BatchItem,
  BlockOptions,
  CallOptions,
  ReduceOptions,
  RootOptions,
} from './host/options.js';
export type { LinkStats, Stats } from './spec.js';
