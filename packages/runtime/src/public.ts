// The entry point `hccl-node`.
export { HcclError, type HcclErrorCode } from '@hccl/base';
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
export type { SettingOptions } from '@hccl/cluster';
export type { Communicator } from './communicator.js';
export { init, type InitOptions } from './init.js';
export type {
  AllToAllVOptions,
  BatchItem,
  BlockOptions,
  CallOptions,
  GrowOptions,
  PeerOptions,
  ReduceOptions,
  RootOptions,
  ScanOptions,
} from './options.js';
export type { LinkStats, Stats } from '@hccl/engine';
