// `check`: says whether a cluster's benchmark logs are as a fabric expects them, and if not, where the fault is.
import { badArgument, HcclError, plural } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { loadFabric } from '@hccl/fabric';
import { checkHealth, failedRunsIn, type Finding, type Sweep } from '@hccl/planner/calibration';
import { PLUGIN_FLAG } from './flags/cluster.js';
import { catalogOf } from './flags/fabrics.js';
import { type Flags, type FlagTable, type Listener, text } from './flags/flags.js';
import { isProfile, openLog, readLogs } from './read-log.js';

export const CHECK_FLAGS: FlagTable = {
  fabric: text('what the cluster should be: a preset, a fabric file, or a fit to earlier logs'),
  ...PLUGIN_FLAG,
};

/** One table, by its largest calls. */
export interface CheckedLog {
  file: string;
  collective: string;
  shape: string;
  hosts?: string[];
  /** Measured over expected time. */
  slowdown: number;
  /** The highest that the fabric allows. */
  limit: number;
}

export interface Health {
  version: 1;
  healthy: boolean;
  findings: Finding[];
  logs: CheckedLog[];
  notes: string[];
}

/** A log whose run failed is an answer and not bad input, even if it has no times. */
function runsIn(word: string, onNote: (note: string) => void): Sweep[] {
  const log = openLog(word);
  const failed = failedRunsIn(log.file, log.text);
  try {
    return [...log.sweeps(onNote), ...failed];
  } catch (error) {
    if (failed.length === 0 || !(error instanceof HcclError)) throw error;
    onNote(error.message);
    return failed;
  }
}

export async function checkLogs(flags: Flags, listener: Listener): Promise<Health> {
  if (flags.words.length === 0) throw badArgument('no log is given');
  if (!flags.has('fabric'))
    throw badArgument(
      'nothing is given to hold the logs against: --fabric takes a preset, a fabric file or an earlier fit',
    );
  const fabric = loadFabric(flags.input('fabric'));
  const catalog = await catalogOf(flags);
  const notes: string[] = [];
  function note(text: string): void {
    notes.push(text);
    listener.note(text);
  }
  const ofLogs = flags.words.filter((word) => !isProfile(word)).flatMap((word) => runsIn(word, note));
  const sweeps = [...ofLogs, ...(await readLogs(flags.words.filter(isProfile), note))];

  listener.progress(`predicting ${plural(sweeps.length, 'table')}`);
  const { findings, largest, remarks } = checkHealth(fabric, sweeps, catalog);
  listener.progress('');
  remarks.forEach(note);
  const logs = largest.map(({ sweep, ratio, limit }) => ({
    file: sweep.file,
    collective: sweep.operation.toLowerCase(),
    shape: shapeOf(sweep.topology),
    hosts: sweep.hosts,
    slowdown: Number(ratio.toFixed(2)),
    limit: Number(limit.toFixed(2)),
  }));
  return { version: 1, healthy: findings.length === 0, findings, logs, notes };
}
