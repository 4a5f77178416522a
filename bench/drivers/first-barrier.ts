import { init } from 'hccl-node';

const comm = await init();
await comm.barrier();
if (comm.rank === 0) console.log(Date.now());
await comm.destroy();
