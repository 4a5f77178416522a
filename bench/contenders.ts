// How each library is built and launched. A launcher takes the number of ranks and the referee's port.
import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { reservePort } from '../packages/launch/src/port.js';
import { compiled } from '../test/support/compile.js';
import { pathOf, run } from './common.js';
import { CLI, entryPoint } from './package-under-test.js';

const { runRanks } = await entryPoint('testing');

/** As in the README's `--shape 2x4`. */
const DEVICES_PER_SERVER = 4;

const changed = (path) => statSync(pathOf(path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

export async function buildDrivers() {
  mkdirSync(pathOf('build'), { recursive: true });
  const compile = (compiler, name, ...libraries) =>
    changed(`build/${name}`) > Math.max(changed(`drivers/${name}.cc`), changed('drivers/driver.h')) ||
    run(compiler, ['-O3', '-std=c++17', '-o', pathOf(`build/${name}`), pathOf(`drivers/${name}.cc`), ...libraries]);
  try {
    await Promise.all([
      compile('mpicxx.openmpi', 'mpi'),
      compile('g++', 'gloo', '-lgloo', '-pthread'),
      compile('g++', 'tcp'),
    ]);
  } catch (error) {
    throw new Error(`${error.message}\nOn Debian: apt-get install g++ openmpi-bin libopenmpi-dev libgloo-dev`);
  }
}

export const openMpi = (transport) => (ranks, port) => {
  const settings = {
    pml: 'ob1',
    btl: `${transport},self`,
    btl_tcp_if_include: 'lo',
    oob_tcp_if_include: 'lo',
    mpi_yield_when_idle: Number(ranks > availableParallelism()),
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => ['--mca', name, String(value)]);
  const launch = ['--allow-run-as-root', '--oversubscribe', '--bind-to', 'none', '-n', String(ranks), ...flags];
  return run('mpirun.openmpi', [...launch, pathOf('build/mpi'), String(port)]);
};

export async function gloo(ranks, port) {
  const directory = mkdtempSync(join(tmpdir(), 'gloo-'));
  try {
    const start = (_, rank) => run(pathOf('build/gloo'), [rank, ranks, directory, port].map(String));
    await Promise.all(Array.from({ length: ranks }, start));
  } finally {
    rmSync(directory, { recursive: true });
  }
}

export const ours =
  (mode, settings = {}) =>
  (ranks, port) =>
    runRanks(compiled('bench/drivers/ours.ts'), {
      shape: ranks,
      fabric: 'none',
      ...settings,
      args: { ...mode, port },
      timeoutMs: 0,
    });

/** On the `python3` of PATH. Gloo would otherwise pick the interface that this machine's name stands for. */
export const pyTorch = (backend) => (ranks, port) => {
  const args = ['run', '--ranks', ranks, '--fabric', 'none', pathOf('drivers/pytorch.py'), backend, port];
  return run(process.execPath, [CLI, ...args.map(String)], { env: { ...process.env, GLOO_SOCKET_IFNAME: 'lo' } });
};

/** The README's program: a plain array, each call awaited, and default settings but for those given. */
export const readme =
  ({ algorithm, ...settings } = {}) =>
  (ranks, port) =>
    runRanks(compiled('bench/drivers/ours.ts'), {
      shape: ranks > DEVICES_PER_SERVER ? `${ranks / DEVICES_PER_SERVER}x${DEVICES_PER_SERVER}` : ranks,
      ...settings,
      args: { awaited: true, plain: true, algorithm, port },
      timeoutMs: 0,
    });

async function buildFloorSum(): Promise<string> {
  const [source, output] = ['drivers/floor-sum.ts', 'build/floor-sum.wasm'];
  const memory = ['--importMemory', '--sharedMemory', '--maximumMemory', '65536', '--runtime', 'stub'];
  if (changed(output) < changed(source))
    await run('npx', ['asc', pathOf(source), '-o', pathOf(output), '-O3', '--enable', 'simd,threads', ...memory]);
  return pathOf(output);
}

export async function floor(ranks, port) {
  const program = [compiled('bench/drivers/floor.ts'), await buildFloorSum()];
  const reserved = await Promise.all(Array.from({ length: ranks }, reservePort));
  const ports = reserved.map((each) => each.port);
  const start = (_, rank) => run(process.execPath, [...program, rank, port, ...ports].map(String));
  await Promise.all(ports.map(start)).finally(() => reserved.forEach(({ release }) => release()));
}

export const bareTcp = (_, port) => run(pathOf('build/tcp'), [String(port)]);
