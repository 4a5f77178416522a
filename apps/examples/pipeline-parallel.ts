// Pipeline parallelism: each rank is one layer, and micro-batches flow through all of them at once.
// npx hccl run --ranks 4 apps/examples/pipeline-parallel.ts
import { init } from 'hccl-node';
import { checksum, matrix, multiply } from './data.ts';

const [BATCHES, ROWS, WIDTH] = [8, 4, 16];

const comm = await init();
const { rank, size } = comm;
const weights = matrix(10 + rank, WIDTH, WIDTH);
const outputs = new Float64Array(BATCHES * ROWS * WIDTH);
const sends: Promise<void>[] = [];

for (let batch = 0; batch < BATCHES; batch++) {
  const input = rank === 0 ? matrix(1, ROWS, WIDTH, batch * ROWS) : new Float64Array(ROWS * WIDTH);
  if (rank > 0) await comm.recv(input, rank - 1);
  const output = multiply(input, weights, WIDTH).map(Math.tanh);
  // Not awaited, so this stage starts on the next micro-batch while the last one travels.
  if (rank < size - 1) sends.push(comm.send(output, rank + 1));
  else outputs.set(output, batch * output.length);
}
await Promise.all(sends);

if (rank === size - 1) console.log(`result ${checksum(outputs)}`);
await comm.destroy();
