// What `run`, `bench` and `replay` share: starting this machine's ranks, supervising them, and writing their trace.
import {
  type Environment,
  givenToken,
  RECORD_VARIABLE,
  REPORT_VARIABLE,
  rootAddress,
  securityFor,
  type Settings,
  TRACE_VARIABLE,
  VARIABLES,
} from '@hccl/settings';
import { type Cluster, type Flags, type FlagTable, ranksOfServer, text, toggle } from '@hccl/model';
import { badArgument } from '@hccl/base';
import { GRACE_MS, hasTrace, LocalJob, mergeTrace, supervise, type JobOptions, type Program } from '@hccl/launch';
import { outputFileOf, writeOutput } from './output-files.js';
import { endOpenLine, printNote } from './tagged-output.js';

export const GRACE_FLAG: FlagTable = {
  grace: text(`seconds that ranks get to end after SIGTERM or Ctrl-C; ${GRACE_MS.signal / 1000} by default`),
};

export const FAILURE_FLAGS: FlagTable = {
  'keep-going': toggle("let the others go on after a rank's failure"),
  restart: text('start a new process for each of the first N ranks that die; implies --keep-going'),
};

export const restartsOf = (flags: Flags): number => flags.whole('restart', 0) ?? 0;

export const LAUNCH_FLAGS: FlagTable = {
  ...GRACE_FLAG,
  server: text('start only the ranks of this server, by its server_id or its index'),
  trace: text("write a Chrome trace-event file of this machine's ranks, for Perfetto"),
};

/** A process takes about 60 MiB, so more than this is a mistake on any one machine. */
const MAX_LOCAL_RANKS = 1024;
const MAX_GRACE_SECONDS = 1e6;

export function graceMsOf(flags: Flags): number | undefined {
  const graceSeconds = flags.number(
    'grace',
    `a number of seconds from 0 to ${MAX_GRACE_SECONDS}`,
    (value) => value <= MAX_GRACE_SECONDS,
  );
  return graceSeconds === undefined ? undefined : 1000 * graceSeconds;
}

/** Runs a job on this machine to its end, and gives the exit status. `onSuccess` may read its directory. */
export async function launch(
  flags: Flags,
  cluster: Cluster,
  env: Environment,
  settings: Settings,
  program: Program & Pick<JobOptions, 'files' | 'onLine'>,
  onSuccess?: (directory: string) => Promise<void>,
): Promise<number> {
  const { entries } = cluster.table;
  const only = ranksOfServer(cluster, flags.text('server'));
  const traceFile = outputFileOf(flags, 'trace');
  const count = only?.length ?? entries.length;
  if (count > MAX_LOCAL_RANKS)
    throw badArgument(`that is ${count} processes, and the limit on one machine is ${MAX_LOCAL_RANKS}; see --server`);
  // A whole job gets a root on loopback, so the table's addresses do not matter to it.
  const root = rootAddress(env, settings.rootAddress, only?.[0] ?? 0, only && entries);
  if (only && entries.length > 1) securityFor(root, givenToken({}, env), settings, env);
  const restarts = restartsOf(flags);
  const keepGoing = flags.has('keep-going') || flags.has('restart');
  const supervision = { keepGoing, restarts, isWholeJob: !only, graceMs: graceMsOf(flags), note: printNote };
  const job = await LocalJob.start({
    ...program,
    table: cluster.input,
    only,
    restarts: restarts > 0,
    env: (directory) => ({
      ...env,
      [REPORT_VARIABLE]: '1',
      [TRACE_VARIABLE]: traceFile && directory,
      // A trace shows emulated times. But all ranks must be paced alike, and other servers' launchers may not trace.
      ...(traceFile && count === entries.length && { [VARIABLES.fullPacing]: '1' }),
      [RECORD_VARIABLE]: flags.has('record') ? directory : undefined,
    }),
  });
  try {
    const { status, diagnosis } = await supervise(job, supervision);
    endOpenLine();
    diagnosis.forEach(printNote);
    if (traceFile && hasTrace(job.directory)) await writeOutput(traceFile, mergeTrace(job.directory));
    else if (traceFile) printNote('no rank has traced anything, so no trace was written');
    if (status === 0) await onSuccess?.(job.directory);
    return status;
  } finally {
    await job.close();
  }
}
