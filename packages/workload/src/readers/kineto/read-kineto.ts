// Reads one rank's trace from the PyTorch profiler, which Kineto writes.
import { sum } from '@hccl/base';
import type { Source } from '@hccl/files';
import { checkRankCount } from '../../workload-checks.js';
import type { RankTrace } from '../trace/rank-trace.js';
import { tracedCallOf } from './call.js';
import { readKinetoFile } from './file.js';

export async function readKineto(
  source: Source,
  text: AsyncIterable<string>,
  clusterRanks: number | undefined,
): Promise<RankTrace> {
  const file = await readKinetoFile(source, text);
  const { rank, worldSize = clusterRanks, steps } = file;
  checkRankCount(source, worldSize);
  if (file.calls.length === 0)
    throw source.refuse(
      "it has no NCCL kernels. It must be of a job on GPUs, and profiled with CUDA among the profiler's activities",
    );
  if (rank >= worldSize) throw source.refuse(`it is of rank ${rank}, but the last rank is ${worldSize - 1}`);
  return {
    source,
    profiler: 'the PyTorch profiler',
    rank,
    worldSize,
    computes: file.computes.map((kernel) => ({ ...kernel, launchedAt: file.launchTimes.get(kernel.launch) })),
    calls: file.calls.map((kernel) => tracedCallOf(kernel, file, worldSize)),
    steps: steps.length > 0 ? { count: steps.length, stepUs: sum(steps) } : undefined,
    assumptions: [],
  };
}
