// Expert parallelism: each rank is one expert. Tokens go to the expert that their gate picks, and come back.
// npx hccl run --ranks 4 apps/examples/expert-parallel.ts
import { init } from 'hccl-node';
import { checksum, matrix, multiply } from './data.ts';

const [TOKENS, WIDTH] = [25, 8];

const comm = await init();
const { rank, size } = comm;
const tokens = matrix(1, TOKENS, WIDTH, rank * TOKENS);
const row = (array: Float64Array, i: number, width: number = WIDTH): Float64Array =>
  array.subarray(i * width, (i + 1) * width);

const scores = multiply(tokens, matrix(2, WIDTH, size), WIDTH);
const experts = [...Array(TOKENS).keys()].map((token) =>
  row(scores, token, size).indexOf(Math.max(...row(scores, token, size))),
);
const order = [...experts.keys()].sort((a, b) => experts[a] - experts[b]);
const sorted = Float64Array.from(order.flatMap((token) => [...row(tokens, token)]));

// Each expert must first learn how much is coming.
const sendCounts = Int32Array.from(
  { length: size },
  (_, expert) => WIDTH * experts.filter((each) => each === expert).length,
);
const recvCounts = new Int32Array(size);
await comm.allToAll(sendCounts, recvCounts);
const arrived = new Float64Array(recvCounts.reduce((a, b) => a + b));
await comm.allToAllV(sorted, arrived, { sendCounts, recvCounts });

const answers = multiply(arrived, matrix(10 + rank, WIDTH, WIDTH), WIDTH);
await comm.allToAllV(answers, sorted, { sendCounts: recvCounts, recvCounts: sendCounts });
order.forEach((token, i) => tokens.set(row(sorted, i), token * WIDTH));

const all = new Float64Array(size * tokens.length);
await comm.gather(tokens, all);
if (rank === 0) console.log(`result ${checksum(all)}`);
await comm.destroy();
