import { constants } from 'node:os';
import { groupBy, nameRanks } from '@hccl/cluster';
import type { LocalJob } from './local-job.js';
import type { Exit, RankProcess } from './rank-process.js';

/** After one rank fails, how long the others get to find out and say so, and then to obey SIGTERM. */
const REPORT_MS = 1500;
const TERM_MS = 2000;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface Verdict {
  status: number;
  /** One account of what went wrong, for the whole job. */
  diagnosis: string[];
}

export const describeExit = ({ code, signal }: Exit): string =>
  signal ? `killed by ${signal}` : `exited with status ${code}`;

function diagnose(failed: RankProcess[], stopped: RankProcess[]): string[] {
  const ranksOf = (group: RankProcess[]): string => nameRanks(group.map((each) => each.rank));
  const reports = groupBy(
    failed.filter((each) => each.report),
    (each) => each.report!.message.split('\n')[0],
  );
  const lines = groupBy(
    failed.filter((each) => !each.report),
    (each) => describeExit(each.exit!),
  ).map((group) => {
    const verb = !group[0].exit!.signal ? '' : group.length > 1 ? 'were ' : 'was ';
    return `${ranksOf(group)} ${verb}${describeExit(group[0].exit!)}`;
  });
  if (reports.length > 0) {
    const [[{ report }]] = reports;
    lines.push(`${[report!.code, report!.diagnostic].filter(Boolean).join(' ')}: ${report!.message}`);
    lines.push(`the job's error ended ${ranksOf(reports.flat())}`);
  }
  if (stopped.length > 0) lines.push(`stopped ${ranksOf(stopped)}`);
  return lines;
}

/** Waits for a job. One rank's failure ends it, unless `keepGoing`, and so does a signal to this process. */
export async function supervise(job: LocalJob, keepGoing: boolean): Promise<Verdict> {
  const failed: RankProcess[] = [];
  const timers: NodeJS.Timeout[] = [];
  let stopped: RankProcess[] | undefined;
  let interruption: NodeJS.Signals | undefined;

  const stop = (signal: NodeJS.Signals): void => {
    if (stopped) return job.signalAll('SIGKILL');
    stopped = job.processes.filter((each) => !each.exit);
    job.signalAll(signal);
    job.signalAll('SIGCONT');
    timers.push(setTimeout(() => job.signalAll('SIGKILL'), TERM_MS));
  };
  const onSignal = (signal: NodeJS.Signals): void => stop((interruption ??= signal));
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);

  await Promise.all(
    job.processes.map(async (each) => {
      const { code } = await each.ended;
      if (code === 0 || (stopped?.includes(each) && !each.report)) return;
      if (failed.push(each) === 1 && !keepGoing) timers.push(setTimeout(() => stopped ?? stop('SIGTERM'), REPORT_MS));
    }),
  );
  timers.forEach(clearTimeout);
  for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  if (interruption) return { status: 128 + constants.signals[interruption], diagnosis: [`stopped by ${interruption}`] };
  return {
    status: failed.length > 0 ? 1 : 0,
    diagnosis: diagnose(failed, stopped?.filter((each) => !failed.includes(each)) ?? []),
  };
}
