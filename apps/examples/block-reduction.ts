// A sum in three stages on one stream: within each block, over the blocks, and over the ranks.
// npx hccl run --ranks 4 apps/examples/block-reduction.ts
import { init } from 'hccl-node';
import { matrix } from './data.ts';

const N = 50_000;
const BLOCK = 256;
const kernels = new URL('./kernels.ts', import.meta.url);

const comm = await init();
const { device } = comm;
const stream = device.createStream();
const grid = Math.ceil(N / BLOCK);
const [x, sums, total] = [N, grid, 1].map((count) => device.alloc('fp64', count));
x.set(matrix(1, 1, N, comm.rank));

const shape = { block: BLOCK, sharedBytes: 8 * BLOCK, stream };
void device.launch(kernels, 'blockSum', { ...shape, grid, args: [x, sums] });
void device.launch(kernels, 'blockSum', { ...shape, grid: 1, args: [sums, total] });
void comm.allReduce(total, { stream });
await stream.synchronize();

if (comm.rank === 0) console.log(`result ${total[0]}`);
await comm.destroy();
