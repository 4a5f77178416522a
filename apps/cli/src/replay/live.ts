// `hccl replay --live`: runs one workload on real ranks of this machine.
import { fileURLToPath } from 'node:url';
import { readSettings } from '@hccl/settings';
import { type CallTable, type Cluster, dilationOrAutoOf, type Flags, pluginVariable } from '@hccl/model';
import { ownFile } from '@hccl/base';
import { checkFitsMachine, type ReplayEvent, type ReplayJob, type TimedRuns } from '@hccl/bench';
import { fileOf } from '@hccl/fabric';
import { formatWorkload, type NamedWorkload } from '@hccl/workload';
import { launch } from '../launch.js';
import { showProgress } from '../output.js';

/** There is no timing if the job failed. */
type Measure = (table: CallTable, predictedUs: number) => Promise<{ status: number; timing: TimedRuns | undefined }>;

/** Refuses what this machine cannot run, before any time is spent on it. */
export function prepareLive(flags: Flags, cluster: Cluster, workloads: NamedWorkload[]): Measure {
  const runs = { dilation: dilationOrAutoOf(flags), iterations: flags.whole('iters', 1, 100_000) };
  workloads.forEach(checkFitsMachine);
  return async ({ workload, setting }, predictedUs) => {
    const { fabric } = setting.model.network;
    const job: ReplayJob = { ...runs, algorithm: setting.algorithm, predictedUs };
    // The ranks must run the algorithms that were simulated, and set each run's dilation for themselves.
    const env = {
      ...process.env,
      ...pluginVariable(flags),
      HCCL_ALGO: undefined,
      HCCL_DILATION: undefined,
    };
    let timing: TimedRuns | undefined;
    const status = await launch(flags, cluster, env, readSettings({}, env), {
      script: fileURLToPath(ownFile('replay-rank.js')),
      args: [JSON.stringify(job)],
      files: {
        'workload.json': formatWorkload(workload),
        'fabric.json': JSON.stringify(fabric.paced ? fileOf(fabric) : { extends: 'none' }),
      },
      onEvent(event: ReplayEvent) {
        if (event.type === 'progress') showProgress(`running on real ranks, ${event.text}`);
        else timing = event.timing;
      },
    });
    return { status, timing };
  };
}
