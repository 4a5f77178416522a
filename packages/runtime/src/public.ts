// The entry point `hccl-node`.
export { type ArrayOf, type DType, HcclError, type HcclErrorCode, type ReduceOp, type TypedArray } from '@hccl/base';
export { decode, encode } from '@hccl/device';
export type { Device, Event, KernelThread, LaunchOptions, MemoryInfo, Stream } from '@hccl/device';
export type { SettingOptions } from '@hccl/settings';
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
export type { LinkStats, Stats } from '@hccl/device';
