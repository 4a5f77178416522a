import { writeFileSync } from 'node:fs';
import {
  badArgument,
  checkExposure,
  type Environment,
  REPORT_VARIABLE,
  rootAddress,
  type Settings,
  TRACE_VARIABLE,
} from '@hccl/cluster';
import { type JobOptions, LocalJob, supervise } from '@hccl/launch';
import { type Cluster, ranksOfServer } from './cluster-flags.js';
import { type Flags, type FlagTable, text } from './flags.js';
import { showProgress } from './output.js';
import { mergeTrace } from './trace.js';

export const LAUNCH_FLAGS: FlagTable = {
  server: text('start only the ranks of this server, by its server_id or its index'),
  trace: text("write a Chrome trace-event file of this machine's ranks, for Perfetto"),
};

/** A process takes about 60 MiB, so more than this is a mistake on any one machine. */
const MOST_LOCAL_RANKS = 1024;

export function printTagged(rank: number, stream: 'stdout' | 'stderr', line: string): void {
  showProgress('');
  process[stream].write(`[${rank}] ${line}\n`);
}

/** Runs a job on this machine to its end, and gives the exit status. */
export async function launch(
  flags: Flags,
  cluster: Cluster,
  env: Environment,
  settings: Settings,
  program: Pick<JobOptions, 'script' | 'args' | 'onLine'>,
): Promise<number> {
  const { entries } = cluster.table;
  const only = ranksOfServer(cluster, flags.text('server'));
  const traceFile = flags.outputFile('trace');
  const count = only?.length ?? entries.length;
  if (count > MOST_LOCAL_RANKS)
    throw badArgument(`that is ${count} processes, and the limit on one machine is ${MOST_LOCAL_RANKS}; see --server`);
  const root = rootAddress(env, settings.rootAddress, only?.[0] ?? 0, entries);
  if (only && entries.length > 1) checkExposure(root, settings.token, env);
  const job = await LocalJob.start({
    ...program,
    table: cluster.input,
    only,
    env: (directory) => ({ ...env, [REPORT_VARIABLE]: '1', [TRACE_VARIABLE]: traceFile && directory }),
  });
  try {
    const { status, diagnosis } = await supervise(job, flags.has('keep-going'));
    showProgress('');
    for (const line of diagnosis) console.error(`hccl: ${line}`);
    if (traceFile) writeFileSync(traceFile, mergeTrace(job.directory));
    return status;
  } finally {
    await job.close();
  }
}
