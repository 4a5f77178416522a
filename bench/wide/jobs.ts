// The jobs that race, and the racing of their cases. A job starts when a row first needs it, and then serves all others.
import { compiled } from '../../test/support/compile.js';
import { isLarge, sizeName } from '../common.js';
import { gloo, openMpi, ours, pyTorch } from '../contenders.js';
import { entryPoint } from '../package-under-test.js';
import { alternate, type Pace, type Runner, runnerOf, warmUp } from '../race.js';
import { type Contender, enlist, type Launcher } from '../referee.js';
import type { Trial } from './trial.js';

const { runRanks } = await entryPoint('testing');

const TURNS = Number(process.env.TURNS ?? 5);
const SMALL: Pace = { warmUp: { calls: 2000, us: 120_000 }, turnUs: 15_000, leastCalls: 1 };
const LARGE: Pace = { warmUp: { calls: 3, us: 20_000 }, turnUs: 15_000, leastCalls: 1 };
/** Without it, the first rows would pay for compiling the path that all calls share. */
const REHEARSAL: Pace = { warmUp: { calls: 3000, us: 2_000_000 }, turnUs: 200_000, leastCalls: 1 };

const LAUNCHERS = {
  ours(ranks, port) {
    compiled('bench/wide/cases/kernels.ts');
    return runRanks(compiled('bench/wide/rank.ts'), { shape: ranks, args: { port }, timeoutMs: 0 });
  },
  tls: ours({ awaited: true }, { tls: true }),
  noTls: ours({ awaited: true }, { tls: false }),
  mpi: openMpi('tcp'),
  gloo,
  torch: pyTorch('hccl'),
  torchGloo: pyTorch('gloo'),
} satisfies Record<string, Launcher>;

/** One side of a row: the referee's word for a case, and the job that runs it, which is ours unless it is named. */
export interface Side {
  name: string;
  word: string;
  job?: keyof typeof LAUNCHERS;
}

const running = new Map<string, Contender>();

async function contenderOf(job: keyof typeof LAUNCHERS, ranks: number): Promise<Contender> {
  const key = `${job} ${ranks}`;
  if (!running.has(key)) {
    const contender = await enlist(ranks, (port) => LAUNCHERS[job](ranks, port));
    running.set(key, contender);
    if (job === 'ours') await warmUp(runnerOf({ name: job, contender, bytes: 32 }, 'plain:allReduce'), REHEARSAL);
  }
  return running.get(key)!;
}

/** Also for after a failure, which may have ended any of them. */
export async function dismissJobs(): Promise<void> {
  await Promise.allSettled([...running.values()].map((contender) => contender.dismiss()));
  running.clear();
}

/** Our side against the fastest of the others. */
export function contest(ranks: number, bytes: number, sides: [own: Side, ...others: Side[]], aim?: number): Trial {
  return {
    name: sides[0].name,
    scale: [ranks > 1 && `${ranks} ranks`, bytes > 0 && sizeName(bytes)].filter(Boolean).join(', '),
    aim,
    async time() {
      const runners: Runner[] = [];
      for (const { name, word, job = 'ours' } of sides)
        runners.push(runnerOf({ name, contender: await contenderOf(job, ranks), bytes }, word));
      const [us, ...others] = await alternate(runners, TURNS, isLarge(bytes) ? LARGE : SMALL);
      const besideUs = Math.min(...others);
      return { us, beside: sides[1 + others.indexOf(besideUs)].name, besideUs };
    },
  };
}
