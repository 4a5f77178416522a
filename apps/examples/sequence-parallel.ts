// Sequence parallelism: attention over a sequence that no rank holds whole. Keys and values travel round a ring.
// npx hccl run --ranks 4 apps/examples/sequence-parallel.ts
import { init } from 'hccl-node';
import { checksum, matrix } from './data.ts';

const [TOKENS, WIDTH] = [12, 8];

const comm = await init();
const { rank, size } = comm;
const [queries, keys, values] = [1, 2, 3].map((seed) => matrix(seed, TOKENS, WIDTH, rank * TOKENS));
let [held, coming] = [Float64Array.of(...keys, ...values), new Float64Array(2 * keys.length)];
const output = new Float64Array(queries.length);
const totals = new Float64Array(TOKENS);

for (let hop = 0; hop < size; hop++) {
  const passing =
    hop < size - 1 &&
    comm.batchSendRecv([
      { send: held, peer: (rank + 1) % size },
      { recv: coming, peer: (rank + size - 1) % size },
    ]);
  for (let q = 0; q < TOKENS; q++) {
    for (let k = 0; k < TOKENS; k++) {
      let score = 0;
      for (let i = 0; i < WIDTH; i++) score += queries[q * WIDTH + i] * held[k * WIDTH + i];
      const weight = Math.exp(score / Math.sqrt(WIDTH));
      totals[q] += weight;
      for (let i = 0; i < WIDTH; i++) output[q * WIDTH + i] += weight * held[keys.length + k * WIDTH + i];
    }
  }
  await passing;
  [held, coming] = [coming, held];
}

const all = new Float64Array(size * output.length);
await comm.gather(
  output.map((value, i) => value / totals[Math.floor(i / WIDTH)]),
  all,
);
if (rank === 0) console.log(`result ${checksum(all)}`);
await comm.destroy();
