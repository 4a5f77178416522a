// The program of each rank that `hccl replay --live` starts.
import { readFileSync } from 'node:fs';
import { Source } from '@hccl/files';
import { init } from '@hccl/runtime';
import { reportToLauncher } from '@hccl/settings';
import { parseWorkload } from '@hccl/workload';
import { measureWorkload, type ReplayEvent } from './replay.js';

const [job, file, fabric] = process.argv.slice(2);
const comm = await init({ fabric, fullPacing: true });
const emit = (event: ReplayEvent): void => {
  if (comm.rank === 0) reportToLauncher('event', event);
};
const workload = parseWorkload(new Source('workload', file), readFileSync(file, 'utf8'));
const timing = await measureWorkload(comm, workload, JSON.parse(job), (dilation) =>
  emit({ type: 'progress', text: `dilation ${dilation}` }),
);
emit({ type: 'result', timing });
await comm.destroy();
