// `hccl replay --live`: runs one workload on real ranks of this machine.
import { totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { readSettings } from '@hccl/settings';
import { Source } from '@hccl/files';
import { type Cluster, dilationOrAutoOf, type Flags, pluginVariable } from '@hccl/model';
import { formatBytes, largest, MIB, ownFile, range, sum } from '@hccl/base';
import { buffersOf, type ReplayEvent, type ReplayJob, type TimedRuns } from '@hccl/bench';
import { fileOf } from '@hccl/fabric';
import { formatWorkload, type CallTable, type NamedWorkload } from '@hccl/workload';
import { launch } from '../launch.js';
import { showProgress } from '../output.js';

/** Device memory must also hold each call's scratch. */
const MAX_RANK_BUFFER_BYTES = 1024 * MIB;
const PROCESS_BYTES = 60 * MIB;
/** How much of the machine's memory the ranks may take. */
const MEMORY_SHARE = 0.75;
/** The ranks queue a whole step ahead. */
const MAX_LIVE_OPS = 50_000;

function checkFitsMachine({ name, workload }: NamedWorkload): void {
  const source = new Source('workload', name);
  const { ranks, ops } = workload;
  const roomBytes = MEMORY_SHARE * totalmem() - ranks * PROCESS_BYTES;
  if (roomBytes <= 0)
    throw source.refuse(
      `--live would start ${ranks} processes, and this machine's memory holds about ${Math.floor((MEMORY_SHARE * totalmem()) / PROCESS_BYTES)}`,
    );
  if (ops.length > MAX_LIVE_OPS)
    throw source.refuse(`it has ${ops.length} ops, and the limit for --live is ${MAX_LIVE_OPS}`);
  const needs = range(ranks).map((rank) => buffersOf(workload, rank).bytes);
  const excess = Math.max(largest(needs) / MAX_RANK_BUFFER_BYTES, sum(needs) / roomBytes);
  if (excess <= 1) return;
  const scale = 10 ** -Math.ceil(Math.log10(excess));
  throw source.refuse(
    `--live needs up to ${formatBytes(largest(needs))} of buffers on a rank and ${formatBytes(sum(needs))} in all, where the limits are ${formatBytes(MAX_RANK_BUFFER_BYTES)} and ${formatBytes(roomBytes)}. Make it smaller with --scale, by a factor of ${scale} or less`,
  );
}

export class LiveReplay {
  private readonly timing: Pick<ReplayJob, 'dilation' | 'iterations'>;

  /** Refuses what this machine cannot run, before any time is spent on it. */
  constructor(
    private readonly flags: Flags,
    private readonly cluster: Cluster,
    workloads: NamedWorkload[],
  ) {
    this.timing = { dilation: dilationOrAutoOf(flags), iterations: flags.whole('iters', 1, 100_000) };
    workloads.forEach(checkFitsMachine);
  }

  /** There is no timing if the job failed. */
  async measure(
    { workload, setting }: CallTable,
    predictedUs: number,
  ): Promise<{ status: number; timing: TimedRuns | undefined }> {
    const { flags, cluster } = this;
    const { fabric } = setting.model.network;
    const job: ReplayJob = { ...this.timing, algorithm: setting.algorithm, predictedUs };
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
  }
}
