// Watches the processes of `hccl run`, passes signals on to them, and replaces one that fails or stops them all.
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { ignore, MAX_TIMER_MS, seconds } from '@hccl/base';
import { diagnose, ranksOf } from './diagnosis.js';
import type { LocalJob } from './local-job.js';
import type { RankProcess } from './rank-process.js';
import { watchForStranded } from './stranded.js';

/** After one rank fails, how long the others get to find out and say so. */
const REPORT_MS = 1500;
/** How long ranks get to obey a signal to stop, by default: one that the launcher passes on, or its own after a failure. */
export const GRACE_MS = { signal: 30_000, failure: 2000 };
/** A stop that takes longer than this is explained. */
const PATIENCE_MS = 3000;
/** A terminal's Ctrl-C reaches both npm and us, and npm then passes it on too. That is no second Ctrl-C. */
const ECHO_MS = 250;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;
/** Schedulers send these before they pre-empt a job, so that it can save its state. */
const WARNING_SIGNALS = ['SIGUSR1', 'SIGUSR2', 'SIGURG', 'SIGXCPU', 'SIGALRM'] as const;

export interface Supervision {
  /** Whether the others go on after a rank's failure. */
  keepGoing: boolean;
  /** How many of the processes that fail are replaced. */
  restarts: number;
  /** False if some ranks are another launcher's. */
  isWholeJob: boolean;
  graceMs: number | undefined;
  /** Tells the user something while the job still runs. */
  note(text: string): void;
}

export interface Verdict {
  status: number;
  diagnosis: string[];
}

const isRunByNpm = (): boolean => /\bhccl\b/.test(process.env.npm_lifecycle_script ?? '');

/** Waits for a job. One rank's failure ends it, unless `keepGoing`, and so does a signal to this process. */
export async function supervise(job: LocalJob, supervision: Supervision): Promise<Verdict> {
  const { keepGoing, restarts, isWholeJob, graceMs, note } = supervision;
  let restarted = 0;
  let stranded: RankProcess[] = [];
  const failed: RankProcess[] = [];
  const timers: NodeJS.Timeout[] = [];
  const running = (): RankProcess[] => job.processes.filter((each) => !each.exit);
  const after = (ms: number, action: () => void): void =>
    void timers.push(setTimeout(action, Math.min(ms, MAX_TIMER_MS)));
  let stopped: RankProcess[] | undefined;
  let interruption: { signal: NodeJS.Signals; at: number } | undefined;

  const kill = (reason: string): void => {
    if (running().length > 0) note(`killing ${ranksOf(running())}: ${reason}`);
    job.signalAll('SIGKILL');
  };
  const stop = (signal: NodeJS.Signals, limitMs: number): void => {
    if (stopped) return;
    stopped = running();
    job.signalAll(signal);
    job.signalAll('SIGCONT');
    after(limitMs, () => kill(`still running ${seconds(limitMs)} after ${signal} (--grace)`));
    if (limitMs > PATIENCE_MS)
      after(PATIENCE_MS, () => note(`waiting up to ${seconds(limitMs)} for ${ranksOf(running())} to end (--grace)`));
  };
  const onStopSignal = (signal: NodeJS.Signals): void => {
    const isEcho = (isatty(0) || isRunByNpm()) && performance.now() - (interruption?.at ?? -Infinity) < ECHO_MS;
    if (interruption && signal === 'SIGINT' && !isEcho) return kill('interrupted again');
    interruption ??= { signal, at: performance.now() };
    stop(signal, graceMs ?? GRACE_MS.signal);
  };
  // Only to the ranks themselves: their children have no handler, and would die of it.
  const onWarningSignal = (signal: NodeJS.Signals): void => running().forEach(({ child }) => child.kill(signal));
  for (const signal of STOP_SIGNALS) process.on(signal, onStopSignal);
  for (const signal of WARNING_SIGNALS) process.on(signal, onWarningSignal);

  const follow = async (each: RankProcess): Promise<void> => {
    const { code } = await each.ended;
    if (code === 0 || (stopped?.includes(each) && !each.report.error)) return;
    if (!stopped && restarted < restarts) {
      note(`${diagnose([each], [])[0]}; starting rank ${each.rank} again (restart ${++restarted} of ${restarts})`);
      return follow(job.replace(each));
    }
    if (failed.push(each) === 1 && !keepGoing) after(REPORT_MS, () => stop('SIGTERM', graceMs ?? GRACE_MS.failure));
  };
  const onStranded = (waiting: RankProcess[]): void => {
    stranded = waiting;
    stop('SIGTERM', graceMs ?? GRACE_MS.failure);
  };
  const stopWatching = restarts > 0 && isWholeJob ? watchForStranded(job, onStranded) : ignore;
  await Promise.all(job.processes.map(follow));
  stopWatching();
  timers.forEach(clearTimeout);
  for (const signal of STOP_SIGNALS) process.off(signal, onStopSignal);
  for (const signal of WARNING_SIGNALS) process.off(signal, onWarningSignal);
  const losses = [...new Set(job.processes.flatMap(({ report }) => report.loss ?? []))];
  if (interruption) {
    const { signal } = interruption;
    return { status: 128 + constants.signals[signal], diagnosis: [`stopped by ${signal}`, ...losses] };
  }
  const unjoined =
    stranded.length > 0 ? [`${ranksOf(stranded)} could not rejoin, as no rank is left to call grow`] : [];
  return {
    status: failed.length + losses.length + unjoined.length > 0 ? 1 : 0,
    diagnosis: [...unjoined, ...diagnose(failed, stopped?.filter((each) => !failed.includes(each)) ?? []), ...losses],
  };
}
