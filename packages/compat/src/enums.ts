// Each enum is exported whole and, as C has them, as bare constants. HCCL's have HCCL's values.

export const HcclResult = Object.freeze({
  HCCL_SUCCESS: 0,
  HCCL_E_PARA: 1,
  HCCL_E_PTR: 2,
  HCCL_E_MEMORY: 3,
  HCCL_E_INTERNAL: 4,
  HCCL_E_NOT_SUPPORT: 5,
  HCCL_E_NOT_FOUND: 6,
  HCCL_E_UNAVAIL: 7,
  HCCL_E_SYSCALL: 8,
  HCCL_E_TIMEOUT: 9,
  HCCL_E_OPEN_FILE_FAILURE: 10,
  HCCL_E_TCP_CONNECT: 11,
  HCCL_E_ROCE_CONNECT: 12,
  HCCL_E_TCP_TRANSFER: 13,
  HCCL_E_ROCE_TRANSFER: 14,
  HCCL_E_RUNTIME: 15,
  HCCL_E_DRV: 16,
  HCCL_E_PROFILING: 17,
  HCCL_E_CCE: 18,
  HCCL_E_NETWORK: 19,
  HCCL_E_AGAIN: 20,
  HCCL_E_REMOTE: 21,
  HCCL_E_SUSPENDING: 22,
  HCCL_E_OPRETRY_FAIL: 23,
  HCCL_E_OOM: 24,
  HCCL_E_IN_STATUS: 1041,
  HCCL_E_RESERVED: 1042,
} as const);
export type HcclResult = (typeof HcclResult)[keyof typeof HcclResult];
export const {
  HCCL_SUCCESS,
  HCCL_E_PARA,
  HCCL_E_PTR,
  HCCL_E_MEMORY,
  HCCL_E_INTERNAL,
  HCCL_E_NOT_SUPPORT,
  HCCL_E_NOT_FOUND,
  HCCL_E_UNAVAIL,
  HCCL_E_SYSCALL,
  HCCL_E_TIMEOUT,
  HCCL_E_OPEN_FILE_FAILURE,
  HCCL_E_TCP_CONNECT,
  HCCL_E_ROCE_CONNECT,
  HCCL_E_TCP_TRANSFER,
  HCCL_E_ROCE_TRANSFER,
  HCCL_E_RUNTIME,
  HCCL_E_DRV,
  HCCL_E_PROFILING,
  HCCL_E_CCE,
  HCCL_E_NETWORK,
  HCCL_E_AGAIN,
  HCCL_E_REMOTE,
  HCCL_E_SUSPENDING,
  HCCL_E_OPRETRY_FAIL,
  HCCL_E_OOM,
  HCCL_E_IN_STATUS,
  HCCL_E_RESERVED,
} = HcclResult;

export const HcclReduceOp = Object.freeze({
  HCCL_REDUCE_SUM: 0,
  HCCL_REDUCE_PROD: 1,
  HCCL_REDUCE_MAX: 2,
  HCCL_REDUCE_MIN: 3,
  HCCL_REDUCE_RESERVED: 255,
} as const);
export type HcclReduceOp = (typeof HcclReduceOp)[keyof typeof HcclReduceOp];
export const { HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN, HCCL_REDUCE_RESERVED } =
  HcclReduceOp;

export const HcclDataType = Object.freeze({
  HCCL_DATA_TYPE_INT8: 0,
  HCCL_DATA_TYPE_INT16: 1,
  HCCL_DATA_TYPE_INT32: 2,
  HCCL_DATA_TYPE_FP16: 3,
  HCCL_DATA_TYPE_FP32: 4,
  HCCL_DATA_TYPE_INT64: 5,
  HCCL_DATA_TYPE_UINT64: 6,
  HCCL_DATA_TYPE_UINT8: 7,
  HCCL_DATA_TYPE_UINT16: 8,
  HCCL_DATA_TYPE_UINT32: 9,
  HCCL_DATA_TYPE_FP64: 10,
  HCCL_DATA_TYPE_BFP16: 11,
  HCCL_DATA_TYPE_INT128: 12,
  HCCL_DATA_TYPE_HIF8: 14,
  HCCL_DATA_TYPE_FP8E4M3: 15,
  HCCL_DATA_TYPE_FP8E5M2: 16,
  HCCL_DATA_TYPE_FP8E8M0: 17,
  HCCL_DATA_TYPE_RESERVED: 255,
} as const);
export type HcclDataType = (typeof HcclDataType)[keyof typeof HcclDataType];
export const {
  HCCL_DATA_TYPE_INT8,
  HCCL_DATA_TYPE_INT16,
  HCCL_DATA_TYPE_INT32,
  HCCL_DATA_TYPE_FP16,
  HCCL_DATA_TYPE_FP32,
  HCCL_DATA_TYPE_INT64,
  HCCL_DATA_TYPE_UINT64,
  HCCL_DATA_TYPE_UINT8,
  HCCL_DATA_TYPE_UINT16,
  HCCL_DATA_TYPE_UINT32,
  HCCL_DATA_TYPE_FP64,
  HCCL_DATA_TYPE_BFP16,
  HCCL_DATA_TYPE_INT128,
  HCCL_DATA_TYPE_HIF8,
  HCCL_DATA_TYPE_FP8E4M3,
  HCCL_DATA_TYPE_FP8E5M2,
  HCCL_DATA_TYPE_FP8E8M0,
  HCCL_DATA_TYPE_RESERVED,
} = HcclDataType;

export const HcclSendRecvType = Object.freeze({
  HCCL_SEND: 0,
  HCCL_RECV: 1,
} as const);
export type HcclSendRecvType = (typeof HcclSendRecvType)[keyof typeof HcclSendRecvType];
export const { HCCL_SEND, HCCL_RECV } = HcclSendRecvType;

export const HcclConfig = Object.freeze({
  HCCL_DETERMINISTIC: 0,
} as const);
export type HcclConfig = (typeof HcclConfig)[keyof typeof HcclConfig];
export const { HCCL_DETERMINISTIC } = HcclConfig;

export const HcclCMDType = Object.freeze({
  HCCL_CMD_BROADCAST: 1,
  HCCL_CMD_ALLREDUCE: 2,
  HCCL_CMD_REDUCE: 3,
  HCCL_CMD_SEND: 4,
  HCCL_CMD_RECEIVE: 5,
  HCCL_CMD_ALLGATHER: 6,
  HCCL_CMD_REDUCE_SCATTER: 7,
  HCCL_CMD_ALLTOALLV: 8,
  HCCL_CMD_ALLTOALLVC: 9,
  HCCL_CMD_ALLTOALL: 10,
  HCCL_CMD_GATHER: 11,
  HCCL_CMD_SCATTER: 12,
  HCCL_CMD_BATCH_SEND_RECV: 13,
  HCCL_CMD_ALLGATHER_V: 16,
  HCCL_CMD_REDUCE_SCATTER_V: 17,
} as const);
export type HcclCMDType = (typeof HcclCMDType)[keyof typeof HcclCMDType];
export const {
  HCCL_CMD_BROADCAST,
  HCCL_CMD_ALLREDUCE,
  HCCL_CMD_REDUCE,
  HCCL_CMD_SEND,
  HCCL_CMD_RECEIVE,
  HCCL_CMD_ALLGATHER,
  HCCL_CMD_REDUCE_SCATTER,
  HCCL_CMD_ALLTOALLV,
  HCCL_CMD_ALLTOALLVC,
  HCCL_CMD_ALLTOALL,
  HCCL_CMD_GATHER,
  HCCL_CMD_SCATTER,
  HCCL_CMD_BATCH_SEND_RECV,
  HCCL_CMD_ALLGATHER_V,
  HCCL_CMD_REDUCE_SCATTER_V,
} = HcclCMDType;

export const HcclCommConfigCapability = Object.freeze({
  HCCL_COMM_CONFIG_BUFFER_SIZE: 0,
  HCCL_COMM_CONFIG_DETERMINISTIC: 1,
  HCCL_COMM_CONFIG_COMM_NAME: 2,
  HCCL_COMM_CONFIG_OP_EXPANSION_MODE: 3,
  HCCL_COMM_CONFIG_SUPPORT_INIT_BY_ENV: 4,
  HCCL_COMM_CONFIG_WORLD_RANKID: 5,
  HCCL_COMM_CONFIG_JOBID: 6,
  HCCL_COMM_CONFIG_ACLGRAPH_ZEROCOPY_ENABLE: 7,
  HCCL_COMM_CONFIG_EXEC_TIMEOUT: 8,
  HCCL_COMM_CONFIG_ALGO: 9,
  HCCL_COMM_CONFIG_RETRY: 10,
  HCCL_COMM_CONFIG_BUFFER_NAME: 11,
} as const);
export type HcclCommConfigCapability = (typeof HcclCommConfigCapability)[keyof typeof HcclCommConfigCapability];
export const {
  HCCL_COMM_CONFIG_BUFFER_SIZE,
  HCCL_COMM_CONFIG_DETERMINISTIC,
  HCCL_COMM_CONFIG_COMM_NAME,
  HCCL_COMM_CONFIG_OP_EXPANSION_MODE,
  HCCL_COMM_CONFIG_SUPPORT_INIT_BY_ENV,
  HCCL_COMM_CONFIG_WORLD_RANKID,
  HCCL_COMM_CONFIG_JOBID,
  HCCL_COMM_CONFIG_ACLGRAPH_ZEROCOPY_ENABLE,
  HCCL_COMM_CONFIG_EXEC_TIMEOUT,
  HCCL_COMM_CONFIG_ALGO,
  HCCL_COMM_CONFIG_RETRY,
  HCCL_COMM_CONFIG_BUFFER_NAME,
} = HcclCommConfigCapability;

export const HcclCommStatus = Object.freeze({
  HCCL_COMM_STATUS_READY: 0,
  HCCL_COMM_STATUS_SUSPENDING: 1,
  HCCL_COMM_STATUS_INVALID: 254,
  HCCL_COMM_STATUS_RESERVED: 255,
} as const);
export type HcclCommStatus = (typeof HcclCommStatus)[keyof typeof HcclCommStatus];
export const {
  HCCL_COMM_STATUS_READY,
  HCCL_COMM_STATUS_SUSPENDING,
  HCCL_COMM_STATUS_INVALID,
  HCCL_COMM_STATUS_RESERVED,
} = HcclCommStatus;

export const HcclConfigType = Object.freeze({
  HCCL_CONFIG_TYPE_INVALID: -1,
  HCCL_CONFIG_TYPE_OP_EXPANSION_MODE: 0,
  HCCL_CONFIG_TYPE_HCCL_ALGO: 1,
} as const);
export type HcclConfigType = (typeof HcclConfigType)[keyof typeof HcclConfigType];
export const { HCCL_CONFIG_TYPE_INVALID, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, HCCL_CONFIG_TYPE_HCCL_ALGO } =
  HcclConfigType;

export const HcclOpExpansionMode = Object.freeze({
  HCCL_OP_EXPANSION_MODE_INVALID: -1,
  HCCL_OP_EXPANSION_MODE_AI_CPU: 0,
  HCCL_OP_EXPANSION_MODE_AIV: 1,
  HCCL_OP_EXPANSION_MODE_HOST: 2,
  HCCL_OP_EXPANSION_MODE_HOST_TS: 3,
  HCCL_OP_EXPANSION_MODE_CCU_MS: 4,
  HCCL_OP_EXPANSION_MODE_CCU_SCHED: 5,
  HCCL_OP_EXPANSION_AIV_ONLY: 6,
} as const);
export type HcclOpExpansionMode = (typeof HcclOpExpansionMode)[keyof typeof HcclOpExpansionMode];
export const {
  HCCL_OP_EXPANSION_MODE_INVALID,
  HCCL_OP_EXPANSION_MODE_AI_CPU,
  HCCL_OP_EXPANSION_MODE_AIV,
  HCCL_OP_EXPANSION_MODE_HOST,
  HCCL_OP_EXPANSION_MODE_HOST_TS,
  HCCL_OP_EXPANSION_MODE_CCU_MS,
  HCCL_OP_EXPANSION_MODE_CCU_SCHED,
  HCCL_OP_EXPANSION_AIV_ONLY,
} = HcclOpExpansionMode;

export const HCCL_COMM_ALGO_MAX_LENGTH = 1600;

export const ACL_SUCCESS = 0;

export const aclrtMemcpyKind = Object.freeze({
  ACL_MEMCPY_HOST_TO_HOST: 0,
  ACL_MEMCPY_HOST_TO_DEVICE: 1,
  ACL_MEMCPY_DEVICE_TO_HOST: 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE: 3,
} as const);
export type aclrtMemcpyKind = (typeof aclrtMemcpyKind)[keyof typeof aclrtMemcpyKind];
export const {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE,
} = aclrtMemcpyKind;

export const aclrtMemMallocPolicy = Object.freeze({
  ACL_MEM_MALLOC_HUGE_FIRST: 0,
  ACL_MEM_MALLOC_HUGE_ONLY: 1,
  ACL_MEM_MALLOC_NORMAL_ONLY: 2,
} as const);
export type aclrtMemMallocPolicy = (typeof aclrtMemMallocPolicy)[keyof typeof aclrtMemMallocPolicy];
export const { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY } = aclrtMemMallocPolicy;

export const HCCL_ROOT_INFO_BYTES = 4108;

const ERROR_STRINGS = [
  'no error',
  'parameter error',
  'empty pointer',
  'memory error',
  'internal error',
  'not support feature',
  'not found specific resource',
  'resource unavailable',
  'call system interface error',
  'timeout',
  'open file fail',
  'tcp connect fail',
  'roce connect fail',
  'tcp transfer fail',
  'roce transfer fail',
  'call runtime api fail',
  'call driver api fail',
  'call profiling api fail',
  'call cce api fail',
  'call network api fail',
  'try again',
  'error cqe',
  'error communicator suspending',
  'retry constraint',
  'out of memory',
];

/** Takes a result's number, or its name as in an `HcclError`'s `code`. */
export function HcclGetErrorString(code: number | keyof typeof HcclResult): string {
  return ERROR_STRINGS[typeof code === 'number' ? code : HcclResult[code]] ?? 'unknown error';
}
