// Times several libraries on one case. Their turns are short and alternate, so that all meet the same noise.
import { isLarge, median } from './common.js';
import { type Contender, enlist, type Launcher } from './referee.js';

/** One side of a race, set to one case. */
export interface Runner {
  /** Throws if a call gives a wrong result. */
  check(): Promise<void>;
  /** Gives microseconds a call. */
  time(calls: number): Promise<number>;
}

export interface Pace {
  /** Untimed calls are made until either limit is reached. */
  warmUp: { calls: number; us: number };
  turnUs: number;
  leastCalls: number;
}

interface Entry {
  name: string;
  contender: Contender;
  bytes: number;
}

const thorough = (calls: number, us: number): Pace => ({ warmUp: { calls, us }, turnUs: 150_000, leastCalls: 3 });
/** V8 compiles a function well only after some thousands of runs, and then again for each branch that is new. */
const REHEARSAL = thorough(10_000, 4_000_000);
const GLANCE = thorough(50, 200_000);
const RACE = thorough(5000, 1_000_000);

export function runnerOf({ name, contender, bytes }: Entry, word: string): Runner {
  return {
    async check() {
      await contender.select(word, bytes);
      const wrong = await contender.ask('check');
      if (wrong !== 0) throw new Error(`${name} gave ${wrong} wrong elements in ${word} of ${bytes} bytes`);
    },
    async time(calls) {
      await contender.select(word, bytes);
      return contender.ask('time', calls);
    },
  };
}

/** Gives how many calls fill a turn. */
export async function warmUp(runner: Runner, { warmUp: limit, turnUs, leastCalls }: Pace): Promise<number> {
  let calls = 1;
  for (let made = 0, spent = 0; made < limit.calls && spent < limit.us;) {
    const us = await runner.time(calls);
    made += calls;
    spent += us * calls;
    calls = Math.max(leastCalls, Math.min(8 * calls, Math.round(turnUs / us)));
  }
  return calls;
}

/** Gives each runner's median microseconds a call. */
export async function alternate(runners: Runner[], turns: number, pace: Pace): Promise<number[]> {
  const calls: number[] = [];
  for (const runner of runners) calls.push(await warmUp(runner, pace));
  const times = runners.map((): number[] => []);
  for (let turn = 0; turn < turns; turn++) {
    for (const [i, runner] of runners.entries()) times[i].push(await runner.time(calls[i]));
  }
  // Only now, so that it is a repeated call that is checked.
  for (const runner of runners) await runner.check();
  return times.map(median);
}

/** Takes a contender through the sizes briefly, and then through many calls of the first. */
export async function rehearse(entry: Omit<Entry, 'bytes'>, collective: string, sizes: number[]): Promise<void> {
  for (const bytes of sizes) await warmUp(runnerOf({ ...entry, bytes }, collective), GLANCE);
  await warmUp(runnerOf({ ...entry, bytes: sizes[0] }, collective), REHEARSAL);
}

export function race(field: Entry[], collective: string, turns: number): Promise<number[]> {
  const runners = field.map((entry) => runnerOf(entry, collective));
  return alternate(runners, turns, RACE);
}

/** Microseconds for an all-reduce in a new job. For a large size, the first call is timed apart. */
export async function timeNewJob(launch: Launcher, ranks: number, bytes: number, calls: number) {
  const contender = await enlist(ranks, (port) => launch(ranks, port));
  const runner = runnerOf({ name: 'a new job', contender, bytes }, 'allReduce');
  const firstUs = isLarge(bytes) ? await runner.time(1) : NaN;
  const us = await runner.time(calls);
  await runner.check();
  await contender.dismiss();
  return { us, firstUs };
}
