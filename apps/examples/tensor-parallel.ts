// Tensor parallelism: relu(X·A)·B, with A split by columns and B by rows. One all-reduce joins the partial products.
// npx hccl run --ranks 4 apps/examples/tensor-parallel.ts
import { init } from 'hccl-node';
import { checksum, matrix, multiply } from './data.ts';

const [ROWS, WIDTH, HIDDEN] = [16, 32, 120];

const comm = await init();
const first = Math.floor((comm.rank * HIDDEN) / comm.size);
const share = Math.floor(((comm.rank + 1) * HIDDEN) / comm.size) - first;

const hidden = multiply(matrix(1, ROWS, WIDTH), matrix(2, WIDTH, share, 0, first), WIDTH).map((value) =>
  Math.max(0, value),
);
const output = multiply(hidden, matrix(3, share, WIDTH, first), share);
await comm.allReduce(output);

if (comm.rank === 0) console.log(`result ${checksum(output)}`);
await comm.destroy();
