// npx hccl run --shape 2x4 apps/examples/hello.ts
import { init } from 'hccl-node';

const comm = await init();
const gradient = new Float32Array(1024).fill(comm.rank);
await comm.allReduce(gradient);
console.log(`rank ${comm.rank} of ${comm.size}: the sum is ${gradient[0]}`);
await comm.destroy();
