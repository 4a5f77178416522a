// Data parallelism: each rank has some samples. A layer's gradients are reduced while the next layer's are worked out.
// npx hccl run --shape 2x2 apps/examples/data-parallel.ts
import { init } from 'hccl-node';
import { backpropagate, initialWeights, RATE } from './network.ts';

const comm = await init();
const stream = comm.device.createStream();
const weights = initialWeights();
// In device memory, a bucket is reduced without the host's help.
const buckets = weights.map((w) => comm.device.alloc('fp64', w.length));
const loss = new Float64Array(1);

for (let step = 0; step <= 300; step++) {
  loss[0] = backpropagate(weights, comm.rank, comm.size, (layer, gradient) => {
    buckets[layer].set(gradient);
    void comm.allReduce(buckets[layer], { stream });
  });
  void comm.allReduce(loss, { stream });
  await stream.synchronize();
  weights.forEach((w, layer) => w.forEach((_, i) => (w[i] -= RATE * buckets[layer][i])));
  if (comm.rank === 0 && step % 100 === 0) console.log(`step ${step}: loss ${loss[0]}`);
}
await comm.destroy();
