// Races the README's program against other libraries over loopback, from a new job's first call on. The part `queued`
// then races our best case. Needs Debian's g++, openmpi-bin, libopenmpi-dev and libgloo-dev, and a `python3` with PyTorch.
import { spawn } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { digits, hcclJson, KiB, median, MiB, printTable, runParts, sizeName, verdict } from './common.js';
import { buildDrivers, floor, openMpi, pyTorch, readme } from './contenders.js';
import { raceQueued } from './queued.js';
import { enlist } from './referee.js';

const JOBS = Number(process.env.JOBS ?? 5);
const SHAPES = { 2: '2', 8: '2x4' };
const SMALL_BYTES = 32;
/** By size, how many calls are timed. From 1 MiB on, they are those after the first. */
const CALLS = { [SMALL_BYTES]: 2000, [4 * KiB]: 2000, [MiB]: 200, [16 * MiB]: 10 };
const BUSY_CALLS = 40_000;
const TARGETS = { overFloor: 1.5, overMpi: 1.5, overUnpaced: 1.15, firstOverLater: 2, overSleeping: 1.2 };

const isLarge = (bytes) => bytes >= MiB;

/** Microseconds a call in a new job and, for a large size, those of its first call. */
async function timeJob(launch, ranks, bytes, calls) {
  const contender = await enlist(ranks, (port) => launch(ranks, port));
  await contender.ask('allReduce', bytes);
  const firstUs = isLarge(bytes) ? await contender.ask('time', 1) : undefined;
  const us = await contender.ask('time', calls);
  const wrong = await contender.ask('check');
  await contender.dismiss();
  if (wrong !== 0) throw new Error(`${wrong} elements of ${bytes} bytes were wrong`);
  return { us, firstUs };
}

/** The launchers take turns, so that all meet the same noise. Gives the medians of each. */
async function race(launchers, ranks, bytes, calls = CALLS[bytes]) {
  const jobs = launchers.map(() => []);
  for (let job = 0; job < JOBS; job++)
    for (const [i, launch] of launchers.entries()) jobs[i].push(await timeJob(launch, ranks, bytes, calls));
  return jobs.map((own) => ({
    us: median(own.map(({ us }) => us)),
    firstUs: median(own.map(({ firstUs }) => firstUs)),
  }));
}

async function eachCase(title, head, rowOf) {
  const rows = [];
  for (const ranks of Object.keys(SHAPES).map(Number)) {
    for (const bytes of Object.keys(CALLS).map(Number)) {
      rows.push([ranks, sizeName(bytes), ...(await rowOf(ranks, bytes))]);
      console.error(rows.at(-1).join(' | '));
    }
  }
  console.log(`\n${title}: microseconds for an all-reduce of fp32, median of ${JOBS} jobs`);
  printTable(['ranks', 'size', ...head], rows);
}

async function againstOthers(ranks, bytes) {
  const hasFloor = ranks === 2 && !isLarge(bytes);
  const launchers = [readme(), openMpi('tcp'), pyTorch('gloo'), ...(hasFloor ? [floor] : [])];
  const [ours, mpi, gloo, bare] = await race(launchers, ranks, bytes);
  const ratio = (value, hasTarget, target) => (hasTarget ? verdict(value, target) : digits(value));
  return [
    ...[ours, mpi, gloo, bare].map((each) => (each ? digits(each.us) : '')),
    ratio(ours.us / mpi.us, isLarge(bytes), TARGETS.overMpi),
    digits(ours.us / gloo.us),
    bare ? ratio(ours.us / bare.us, bytes === SMALL_BYTES, TARGETS.overFloor) : '',
    isLarge(bytes) ? ratio(ours.firstUs / ours.us, ranks === 8 && bytes === 16 * MiB, TARGETS.firstOverLater) : '',
  ];
}

async function againstUnpaced(ranks, bytes) {
  const { chosen: algorithm } = await hcclJson('plan', 'allreduce', '--shape', SHAPES[ranks], '--bytes', bytes);
  const [paced, unpaced] = await race([readme({ algorithm }), readme({ algorithm, fabric: 'none' })], ranks, bytes);
  return [algorithm, digits(paced.us), digits(unpaced.us), verdict(paced.us / unpaced.us, TARGETS.overUnpaced)];
}

async function besideBusyProcesses() {
  // Each ends by itself if this process does.
  const spin = 'const parent = process.ppid; while (process.ppid === parent) for (let i = 0; i < 1e8; i++);';
  const busy = Array.from({ length: availableParallelism() }, () => spawn(process.execPath, ['-e', spin]));
  try {
    const launchers = [readme(), readme({ poll: false }), floor];
    const [ours, sleeping, bare] = await race(launchers, 2, SMALL_BYTES, BUSY_CALLS);
    console.log(
      `\n${BUSY_CALLS} calls of ${SMALL_BYTES} B on 2 ranks, beside ${busy.length} busy processes: microseconds a call`,
    );
    printTable(
      ['ours', 'polling off', 'floor', '÷ polling off'],
      [[...[ours, sleeping, bare].map(({ us }) => digits(us)), verdict(ours.us / sleeping.us, TARGETS.overSleeping)]],
    );
  } finally {
    for (const child of busy) child.kill('SIGKILL');
  }
}

await buildDrivers();
await runParts({
  readme: () =>
    eachCase(
      "the README's program",
      ['ours', 'Open MPI, TCP', 'PyTorch, gloo', 'floor', '÷ Open MPI', '÷ gloo', '÷ floor', 'first call ÷ later'],
      againstOthers,
    ),
  pacing: () => eachCase('the default fabric against none', ['algorithm', 'a2', 'none', 'ratio'], againstUnpaced),
  busy: besideBusyProcesses,
  queued: raceQueued,
});
