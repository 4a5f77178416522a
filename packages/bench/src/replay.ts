// What every rank of `hccl replay --live` runs: the whole workload, timed as `bench` times one call.
import { range } from '@hccl/base';
import { adapterOf, type Communicator } from '@hccl/runtime';
import type { Workload } from '@hccl/workload';
import type { TimedRuns } from './job.js';
import { RowTimer } from './row-timer.js';
import { Stopwatch } from './stopwatch.js';
import { WorkloadRun } from './workload-run.js';

export interface ReplayJob {
  algorithm: string;
  predictedUs: number;
  dilation: number | 'auto';
  iterations: number | undefined;
}

export type ReplayEvent = { type: 'progress'; text: string } | { type: 'result'; timing: TimedRuns };

/** One for each list of the workload that has this rank, by its ranks. */
export async function communicatorsOf(comm: Communicator, workload: Workload): Promise<Map<string, Communicator>> {
  const comms = new Map([[String(range(comm.size)), comm]]);
  for (const list of [...workload.groups.values()].flat())
    if (list.includes(comm.rank) && !comms.has(String(list))) comms.set(String(list), await comm.subComm(list));
  return comms;
}

export async function measureWorkload(
  comm: Communicator,
  workload: Workload,
  job: ReplayJob,
  onAttempt: (dilation: number) => void,
): Promise<TimedRuns> {
  const { predictedUs } = job;
  const comms = await communicatorsOf(comm, workload);
  const call = new WorkloadRun(comm, comms, workload, job.algorithm);
  const stopwatch = new Stopwatch(comm, [...comms.values()]);
  await stopwatch.setDilation(0);
  // The first run dials links and builds plans, so a second one shows how fast this machine can go.
  const first = await stopwatch.time(call, true);
  const second = await stopwatch.time(call, false);
  const isPaced = adapterOf(comm).isPaced && predictedUs > 0;
  const row = { call, unpacedMs: Math.min(first.wallMs, second.wallMs), predictedUs, isPaced };
  const timing = await new RowTimer(stopwatch, { ...job, warmups: 0, check: 1 }, row).measure(onAttempt);
  return { ...timing, wrong: Math.max(timing.wrong!, first.wrong) };
}
