// `startRanks` and `runRanks`: real rank processes for users' tests.
import { EventEmitter } from 'node:events';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { badArgument, checkOptions, HcclError, moduleUrl, ownFile, pathOf, rankBelow, show } from '@hccl/base';
import {
  parseShape,
  readRankTable,
  readSettings,
  REPORT_VARIABLE,
  tableFor,
  VARIABLES,
  type SettingOptions,
} from '@hccl/cluster';
import { LocalJob } from './local-job.js';
import { Ranks, send, type Fault } from './ranks.js';

export interface RanksOptions extends SettingOptions {
  /** As `--shape` spells it, or a number of ranks in one server. By default 2. */
  shape?: string | number;
  rankTable?: string | URL | object;
  /** The second argument of the module's default export. Anything that `structuredClone` can copy. */
  args?: unknown;
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  /** When all ranks are killed; 60 s by default, and 0 is never. */
  timeoutMs?: number;
  faults?: readonly Fault[];
}

const OPTIONS = new Set(['shape', 'rankTable', 'args', 'env', 'timeoutMs', 'faults', ...Object.keys(VARIABLES)]);
const SIGNALS = { kill: 'SIGKILL', pause: 'SIGSTOP' } as const;

const DEFAULT_TIMEOUT_MS = 60_000;

function checkFault(fault: Fault, size: number): void {
  const { rank, call, action } = fault;
  if (rankBelow(size).accepts(rank) && Number.isInteger(call) && call >= 1 && Object.hasOwn(SIGNALS, action)) return;
  throw badArgument(`the fault ${show(fault)} needs a rank below ${size}, a call from 1, and the action kill or pause`);
}

export async function startRanks<T = unknown>(module: string | URL, options: RanksOptions = {}): Promise<Ranks<T>> {
  checkOptions(options, OPTIONS, 'startRanks');
  const { shape, rankTable, args, env, timeoutMs = DEFAULT_TIMEOUT_MS, faults = [], ...given } = options;
  const url = moduleUrl(module);
  if (url.startsWith('file:') && !existsSync(fileURLToPath(url)))
    throw badArgument(`there is no module ${fileURLToPath(url)}`);
  if (shape !== undefined && rankTable !== undefined) throw badArgument('give shape or rankTable, not both');
  const table =
    typeof rankTable === 'string' || rankTable instanceof URL
      ? pathOf(rankTable)
      : (rankTable ?? tableFor(parseShape(shape ?? 2)));
  const size = readRankTable(table).entries.length;
  for (const fault of faults) checkFault(fault, size);
  // A root that this process inherited would be shared by tests that run side by side.
  const environment = { ...process.env, HCCL_ROOT: undefined, [REPORT_VARIABLE]: undefined, ...env };
  const settings = {
    ...given,
    plugins: readSettings(given, environment).plugins,
    fabric: given.fabric instanceof URL ? pathOf(given.fabric) : given.fabric,
  };
  // It throws for arguments that cannot be sent, before any rank has been started.
  structuredClone(args);

  const outputs = new Array<string>(size).fill('');
  const events = new EventEmitter().setMaxListeners(0);
  const job = await LocalJob.start({
    table,
    script: fileURLToPath(ownFile('testing-rank.js')),
    args: [],
    env: () => environment,
    ipc: true,
    onLine(rank, _, text, ends) {
      outputs[rank] += ends ? `${text}\n` : text;
      events.emit(`line ${rank}`);
    },
  });
  const ranks = new Ranks<T>(job, outputs, events, faults, timeoutMs);
  for (const each of job.processes) {
    const traps = faults
      .filter(({ rank }) => rank === each.rank)
      .map(({ call, action }) => ({ call, signal: SIGNALS[action] }));
    send(each, { type: 'start', module: url, args, settings, traps });
  }
  return ranks;
}

/** After one rank fails, how long the others get to end by themselves. */
const AFTER_FAILURE_MS = 2000;

/**
 * Runs the module's default export, as `(comm, args)`, in a process for each rank, and gives the results by rank.
 * A rank that `faults` removes gives undefined. Any other failure rejects, with that rank's stack and output.
 */
export async function runRanks<T = unknown>(module: string | URL, options: RanksOptions = {}): Promise<T[]> {
  const ranks = await startRanks<T>(module, options);
  let timer: NodeJS.Timeout | undefined;
  ranks.events.once('failure', () => (timer = setTimeout(() => void ranks.stop(), AFTER_FAILURE_MS)));
  const results = await ranks.results;
  clearTimeout(timer);
  // A rank that only heard of another's failure is not the cause.
  const blamed = ranks.failures.flatMap((error) =>
    error instanceof HcclError && error.code === 'HCCL_E_REMOTE' ? error.ranks : [],
  );
  const cause =
    ranks.failures.find(
      (error) => blamed.includes((error as Error & { rank: number }).rank) && !error.message.includes(': was stopped'),
    ) ?? ranks.failures[0];
  if (cause) throw cause;
  return results.map((result) => (result.status === 'fulfilled' ? result.value : (undefined as T)));
}
