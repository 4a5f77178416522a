// The usual first HCCL program, in the order of calls that it has in C.
// npx hccl run --ranks 8 apps/examples/hccl-sample.ts
import * as hccl from 'hccl-node/hccl';

const rank = Number(process.env.RANK_ID);
const deviceId = Number(process.env.ASCEND_DEVICE_ID);

await hccl.aclInit(null);
await hccl.aclrtSetDevice(deviceId);
const stream = hccl.aclrtCreateStream();
const comm = await hccl.HcclCommInitClusterInfo(process.env.RANK_TABLE_FILE!, rank);

const count = 8;
const bytes = count * 4;
const sendBuf = hccl.aclrtMalloc(bytes, hccl.ACL_MEM_MALLOC_HUGE_ONLY);
const recvBuf = hccl.aclrtMalloc(bytes, hccl.ACL_MEM_MALLOC_HUGE_ONLY);
const hostBuf = hccl.aclrtMallocHost(bytes);
const values = hccl.view(hostBuf, 'fp32');
for (let i = 0; i < count; i++) values[i] = i + rank;
await hccl.aclrtMemcpy(sendBuf, bytes, hostBuf, bytes, hccl.ACL_MEMCPY_HOST_TO_DEVICE);

hccl.HcclAllReduce(sendBuf, recvBuf, count, hccl.HCCL_DATA_TYPE_FP32, hccl.HCCL_REDUCE_SUM, comm, stream);
await hccl.aclrtSynchronizeStream(stream);

await hccl.aclrtMemcpy(hostBuf, bytes, recvBuf, bytes, hccl.ACL_MEMCPY_DEVICE_TO_HOST);
console.log(`output ${values.join(' ')}`);

hccl.aclrtFree(sendBuf);
hccl.aclrtFree(recvBuf);
hccl.aclrtFreeHost(hostBuf);
await hccl.aclrtDestroyStream(stream);
await hccl.HcclCommDestroy(comm);
await hccl.aclrtResetDevice(deviceId);
await hccl.aclFinalize();
