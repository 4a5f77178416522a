// Training that goes on when a rank is lost. Rank 1 kills itself at step 120.
// npx hccl run --ranks 4 --keep-going apps/examples/elastic-training.ts
import { HcclError, init } from 'hccl-node';
import { backpropagate, initialWeights, RATE } from './network.ts';

let comm = await init();
let step = 0;
let weights = initialWeights();
// A call may succeed on some ranks and fail on others, so survivors can be one step apart.
let previous = weights;

async function train(): Promise<void> {
  const gradients: Float64Array[] = [];
  const loss = Float64Array.of(
    backpropagate(weights, comm.rank, comm.size, (layer, gradient) => (gradients[layer] = gradient)),
  );
  if (comm.worldRank === 1 && step === 120) process.kill(process.pid, 'SIGKILL');
  await comm.group(() => [...gradients, loss].forEach((array) => void comm.allReduce(array)));
  if (comm.rank === 0 && step % 100 === 0) console.log(`step ${step}: loss ${loss[0]}`);
  previous = weights;
  weights = weights.map((w, layer) => w.map((value, i) => value - RATE * gradients[layer][i]));
  step++;
}

async function recover(): Promise<void> {
  const broken = comm;
  comm = await broken.shrink();
  await broken.destroy();
  const earliest = Int32Array.of(step);
  await comm.allReduce(earliest, { op: 'min' });
  if (earliest[0] < step) [weights, step] = [previous, earliest[0]];
  if (comm.rank === 0) console.log(`world ranks ${comm.worldRanks.join(', ')} resume at step ${step}`);
}

let lastError: unknown;
for (let failed = false; step <= 300;) {
  try {
    await (failed ? recover() : train());
    failed = false;
  } catch (error) {
    // Only the loss of another rank can be ridden out, and not if `shrink` itself has refused.
    if (!(error instanceof HcclError && error.code === 'HCCL_E_REMOTE') || error === lastError) throw error;
    [failed, lastError] = [true, error];
  }
}
await comm.destroy();
