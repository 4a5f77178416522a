// Times the README's program against Open MPI over TCP: a plain array, each call awaited, from a job's first call.
// Needs what peers.ts needs.
import { runRanks } from 'hccl-node/testing';
import { compiled } from '../test/support/compile.js';
import { digits, KiB, median, MiB, printMachine, printTable, sizeName } from './common.js';
import { buildDrivers, openMpi } from './contenders.js';
import { enlist } from './referee.js';

const JOBS = 5;
const SHAPES = { 2: 2, '2x4': 8 };
/** Sizes, and how many calls of each a job makes. */
const CASES = [
  [32, 1000],
  [4 * KiB, 1000],
  [MiB, 100],
  [16 * MiB, 20],
];

const readme = (shape, settings) => (_, port) =>
  runRanks(compiled('bench/drivers/ours.ts'), {
    shape,
    ...settings,
    args: { awaited: true, plain: true, port },
    timeoutMs: 0,
  });

/** Microseconds a call, in a new job. */
async function firstCalls(launch, ranks, bytes, calls) {
  const contender = await enlist(ranks, (port) => launch(ranks, port));
  await contender.ask('allReduce', bytes);
  const us = await contender.ask('time', calls);
  const wrong = await contender.ask('check');
  await contender.dismiss();
  if (wrong !== 0) throw new Error(`${wrong} elements of ${bytes} bytes were wrong`);
  return us;
}

await buildDrivers();
printMachine();
const rows = [];
for (const [shape, ranks] of Object.entries(SHAPES)) {
  const launchers = [openMpi('tcp'), readme(shape, {}), readme(shape, { fabric: 'none' })];
  for (const [bytes, calls] of CASES) {
    const times = launchers.map(() => []);
    for (let job = 0; job < JOBS; job++)
      for (const [i, launch] of launchers.entries()) times[i].push(await firstCalls(launch, ranks, bytes, calls));
    const [mpi, ...ours] = times.map(median);
    rows.push([ranks, sizeName(bytes), calls, digits(mpi), ...ours.flatMap((us) => [digits(us), digits(us / mpi)])]);
    console.error(rows.at(-1).join(' '));
  }
}
console.log(`\nall-reduce of fp32, microseconds a call, median of ${JOBS} jobs`);
printTable(['ranks', 'size', 'calls', 'Open MPI, TCP', 'ours, defaults', 'ratio', 'ours, none', 'ratio'], rows);
