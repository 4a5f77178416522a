// Races us against Open MPI and Gloo over loopback, in turns.
// Needs Debian's g++, openmpi-bin, libopenmpi-dev and libgloo-dev.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { runRanks } from 'hccl-node/testing';
import { digits, KiB, median, MiB, pathOf, printMachine, printTable, run, sizeName, verdict } from './common.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({
  options: {
    ranks: text('2,4,8'),
    turns: text('3'),
    collectives: text('allReduce,allGather,reduceScatter,broadcast,allToAll'),
  },
});

/** For each size: calls on two ranks, and our target over the faster peer on 2 ranks and on more. */
const SIZES = [
  [32, 12_000, 2, 3],
  [64 * KiB, 2000, 2, 3],
  [MiB, 300, 1, 1.5],
  [16 * MiB, 16, 0.8, 1],
  [64 * MiB, 5, 0.8, 1],
];

async function buildDrivers() {
  mkdirSync(pathOf('build'), { recursive: true });
  const compile = (compiler, name, ...libraries) =>
    run(compiler, ['-O3', '-std=c++17', '-o', pathOf(`build/${name}`), pathOf(`drivers/${name}.cc`), ...libraries]);
  try {
    await Promise.all([
      compile('mpicxx.openmpi', 'mpi'),
      compile('g++', 'gloo', '-lgloo', '-pthread'),
      compile('g++', 'tcp'),
    ]);
  } catch (error) {
    console.error(`${error.message}\nOn Debian: apt-get install g++ openmpi-bin libopenmpi-dev libgloo-dev`);
    process.exit(2);
  }
}

const words = (cases) => cases.map(({ collective, bytes, calls }) => `${collective}:${bytes}:${calls}`);
const parse = (output) =>
  output
    .trim()
    .split('\n')
    .map((line) => line.split(' ').map(Number))
    .map(([us, wrong]) => ({ us, wrong }));

const openMpi = (transport) => async (ranks, cases) => {
  const yields = Number(ranks > availableParallelism());
  const settings = {
    pml: 'ob1',
    btl: `${transport},self`,
    btl_tcp_if_include: 'lo',
    oob_tcp_if_include: 'lo',
    mpi_yield_when_idle: yields,
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => ['--mca', name, String(value)]);
  const launch = ['--allow-run-as-root', '--oversubscribe', '--bind-to', 'none', '-n', String(ranks), ...flags];
  return parse(await run('mpirun.openmpi', [...launch, pathOf('build/mpi'), ...words(cases)]));
};

async function gloo(ranks, all) {
  // A small call can take Gloo milliseconds, so it gets fewer.
  const cases = all.map((each) => ({ ...each, calls: Math.min(each.calls, 200 / ranks) | 0 }));
  const directory = mkdtempSync(join(tmpdir(), 'gloo-'));
  try {
    const start = (_, rank) => run(pathOf('build/gloo'), [String(rank), String(ranks), directory, ...words(cases)]);
    return parse((await Promise.all(Array.from({ length: ranks }, start)))[0]);
  } finally {
    rmSync(directory, { recursive: true });
  }
}

const ours = (mode) => async (ranks, cases) => {
  const args = cases.map((each) => ({
    ...each,
    ...mode,
    calls: mode.awaited ? Math.ceil(each.calls / 5) : each.calls,
  }));
  return (await runRanks(pathOf('drivers/ours.js'), { shape: ranks, fabric: 'none', args, timeoutMs: 0 }))[0];
};

const CONTENDERS = {
  'hccl-node': ours({}),
  'Open MPI, TCP': openMpi('tcp'),
  Gloo: gloo,
  'ours, awaited': ours({ awaited: true }),
  'ours, awaited plain': ours({ awaited: true, plain: true }),
  'Open MPI, shared memory': openMpi('vader'),
  'bare TCP': async (ranks, cases) => (ranks === 2 ? parse(await run(pathOf('build/tcp'), words(cases))) : []),
};

/** The median time of each contender in each case. */
async function race(ranks, cases, names) {
  const times = names.map(() => cases.map(() => []));
  for (let turn = 0; turn < Number(values.turns); turn++) {
    for (const [n, name] of names.entries()) {
      // A first pass is thrown away, as V8 takes a second or so to compile our hot path.
      const warmUp =
        name.includes('ours') || name === 'hccl-node' ? cases.filter(({ bytes }) => bytes <= 16 * MiB) : [];
      (await CONTENDERS[name](ranks, [...warmUp, ...cases])).slice(warmUp.length).forEach(({ us, wrong }, i) => {
        if (wrong !== 0)
          throw new Error(`${name} gave ${wrong} wrong elements in ${words(cases)[i]} on ${ranks} ranks`);
        times[n][i].push(us);
      });
    }
  }
  return cases.map((_, i) => times.map((each) => median(each[i])));
}

await buildDrivers();
printMachine();
for (const collective of values.collectives.split(',')) {
  const hasTargets = collective === 'allReduce';
  const names = Object.keys(CONTENDERS).slice(0, hasTargets ? undefined : 3);
  const sizes = hasTargets ? SIZES : SIZES.slice(1, 4);
  const rows = [];
  for (const ranks of values.ranks.split(',').map(Number)) {
    const cases = sizes.map(([bytes, calls]) => ({
      collective,
      bytes,
      calls: Math.max(2, Math.ceil(calls / (ranks / 2) ** 1.5)),
    }));
    (await race(ranks, cases, names)).forEach((times, i) => {
      const ratio = times[0] / Math.min(times[1], times[2]);
      const cell = hasTargets ? verdict(ratio, sizes[i][ranks === 2 ? 2 : 3]) : digits(ratio);
      rows.push([ranks, sizeName(sizes[i][0]), cell, ...times.map((us) => (Number.isNaN(us) ? '' : digits(us)))]);
    });
  }
  console.log(`\n${collective} of fp32, microseconds a call, median of ${values.turns} turns`);
  printTable(['ranks', 'size', 'ours ÷ faster peer', ...names], rows);
}
