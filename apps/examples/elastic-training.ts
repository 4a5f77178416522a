// Training that loses a rank, takes a new one, and ends with the weights of an undisturbed run. Rank 1 dies at step 120.
// npx hccl run --ranks 4 --restart 1 apps/examples/elastic-training.ts
import { HcclError, init } from 'hccl-node';
import { checksum } from './data.ts';
import { backpropagate, initialWeights, RATE } from './network.ts';

const DEATH_STEP = Number(process.argv[2] ?? 120);

let comm = await init();
const isReplacement = comm.rejoined;
let state = { step: 0, weights: initialWeights() };

async function train(): Promise<void> {
  const { step, weights } = state;
  const gradients: Float64Array[] = [];
  const loss = Float64Array.of(
    backpropagate(weights, comm.rank, comm.size, (layer, gradient) => (gradients[layer] = gradient)),
  );
  if (comm.worldRank === 1 && step === DEATH_STEP && !isReplacement) process.kill(process.pid, 'SIGKILL');
  await comm.group(() => [...gradients, loss].forEach((array) => void comm.allReduce(array)));
  if (comm.rank === 0 && step % 100 === 0) console.log(`step ${step}: loss ${loss[0]}`);
  state = {
    step: step + 1,
    weights: weights.map((w, layer) => w.map((value, i) => value - RATE * gradients[layer][i])),
  };
}

/** A call may succeed on some ranks and fail on others, so even survivors can be a step apart. The furthest wins. */
async function catchUp(): Promise<void> {
  const steps = await comm.allGatherObject(state.step);
  state = await comm.broadcastObject(state, { root: steps.indexOf(Math.max(...steps)) });
  if (comm.rank === 0) console.log(`world ranks ${comm.worldRanks.join(', ')} go on from step ${state.step}`);
}

async function growBack(): Promise<void> {
  const broken = comm;
  comm = await broken.shrink();
  await broken.destroy();
  comm = await comm.grow({ timeoutMs: 30_000 });
}

for (let lastError: unknown; state.step <= 300;) {
  try {
    if (lastError) await growBack();
    await catchUp();
    while (state.step <= 300) await train();
  } catch (error) {
    // Only the loss of another rank can be ridden out, and not if `shrink` itself has refused.
    if (!(error instanceof HcclError && error.code === 'HCCL_E_REMOTE') || error === lastError) throw error;
    lastError = error;
  }
}
console.log(`weights ${state.weights.map(checksum).join(' ')}`);
await comm.destroy();
