// The entry point `hccl-node/hccl`.
export { HcclError } from '@hccl/base';
export {
  aclFinalize,
  aclInit,
  aclrtCreateEvent,
  aclrtCreateStream,
  aclrtDestroyEvent,
  aclrtDestroyStream,
  type aclrtEvent,
  aclrtEventElapsedTime,
  aclrtFree,
  aclrtFreeHost,
  aclrtGetDeviceCount,
  aclrtMalloc,
  aclrtMallocHost,
  aclrtMemcpy,
  aclrtMemcpyAsync,
  aclrtRecordEvent,
  aclrtResetDevice,
  aclrtResetEvent,
  aclrtSetDevice,
  type aclrtStream,
  aclrtStreamWaitEvent,
  aclrtSynchronizeDevice,
  aclrtSynchronizeEvent,
  aclrtSynchronizeStream,
} from './acl.js';
export { view } from './arguments.js';
export {
  HcclCommDestroy,
  HcclCommGetHandleWithName,
  HcclCommGetStatus,
  HcclCommInitClusterInfo,
  HcclCommInitClusterInfoConfig,
  HcclCommInitRootInfo,
  HcclCommInitRootInfoConfig,
  HcclConfigGetInfo,
  HcclCreateSubCommConfig,
  HcclGetCommAsyncError,
  HcclGetCommName,
  HcclGetRankId,
  HcclGetRankSize,
  HcclGetRootInfo,
  type HcclRootInfo,
} from './communicators.js';
export {
  type HcclCommConfig,
  HcclCommConfigInit,
  HcclGetCommConfigCapability,
  HcclGetConfig,
  HcclSetConfig,
} from './config.js';
export * from './enums.js';
export * from './groups.js';
export * from './operators.js';
export type { HcclComm } from './registry.js';
