import { chmodSync, readFileSync } from 'node:fs';
import { runRanks, startRanks } from 'hccl-node/testing';
import { expect, test } from 'vitest';
import { CLI, fixture, hccl, inRepository, isRunning, onRanks, range, scratch, start, until } from './support/index.js';

const LIBRARY = JSON.stringify(inRepository('dist/index.js'));

async function looping(...args) {
  const job = start(process.execPath, [CLI, 'run', '--ranks', 3, ...args]);
  await until(() => expect(job.result.stdout.match(/pid \d+/g)).toHaveLength(3));
  return { ...job, pidOf: (rank) => Number(job.result.stdout.match(`\\[${rank}\\] pid (\\d+)`)[1]) };
}

test('TypeScript with top-level await runs in a CommonJS package, with its arguments, tagged by rank', async () => {
  const file = scratch({
    'package.json': '{}',
    'main.ts': `import { init } from ${LIBRARY};\nconst comm = await init();\nconst args: string[] = process.argv.slice(2);\nprocess.stdout.write(comm.rank + ' ' + args);\nawait comm.destroy();`,
  });
  const { status, stdout, stderr } = await hccl(['run', '--ranks', 2, file('main.ts'), '--ranks', '007', 'a b']);
  expect(stderr).toBe('');
  expect([status, stdout.trim().split('\n').sort()]).toEqual([0, ['[0] 0 --ranks,007,a b', '[1] 1 --ranks,007,a b']]);
});

test("a TypeScript script has tsconfig's paths, CommonJS, its own URL and its own lines in a stack", async () => {
  const file = scratch({
    'package.json': '{}',
    'tsconfig.json': '{ "compilerOptions": { "paths": { "@own/*": ["./own-*.ts"] } } }',
    'own-kinds.ts': 'export enum Kind { Small = 3 }\nawait 0;',
    'own-double.ts': 'module.exports = (x: number) => 2 * x;',
    'main.ts': `import { Kind } from '@own/kinds';
      import { createRequire } from 'node:module';
      const answer: number = createRequire(import.meta.url)('@own/double')(21);
      console.log(Kind.Small, answer, import.meta.url, /main.ts:\\d+/.exec(new Error().stack!)![0]);`,
  });
  const { stdout, stderr } = await hccl(['run', '--ranks', 1, 'main.ts'], { cwd: file() });
  expect([stdout, stderr]).toEqual([`[0] 3 42 file://${file('main.ts')} main.ts:4\n`, '']);
});

test('a mismatch gives one diagnosis, not one for each rank', async () => {
  const { status, stderr } = await hccl(['run', '--ranks', 4, fixture('loop'), 'mismatch']);
  expect([status, stderr.match(/ranks disagree/g).length]).toEqual([1, 1]);
  expect(stderr).toMatch(/EI0005.*rank 1 has count 999/);
  expect(stderr).not.toMatch(/^.*\s+at .*:\d+/m);
});

test("a rank's own bug is shown, and ends the job", async () => {
  const { status, stderr } = await hccl(['run', '--ranks', 3, fixture('loop'), 'throw']);
  expect(status).toBe(1);
  expect(stderr).toMatch(/\[1\] Error: a bug of my own[^]*hccl: rank 1 exited with status 1/);
});

test('with --keep-going the survivors go on', async () => {
  const job = await looping('--keep-going', fixture('loop'), 'shrink');
  process.kill(job.pidOf(0), 'SIGKILL');
  const { status, stdout, stderr } = await job.done;
  expect([status, stdout.match(/on with 1,2/g).length, stderr]).toEqual([1, 2, 'hccl: rank 0 was killed by SIGKILL\n']);
});

test.each([
  ['SIGINT', 130],
  ['SIGKILL', null],
])('%s to the launcher leaves no rank behind, busy or stopped', async (signal, status) => {
  const job = await looping(fixture('loop'), 'spin');
  process.kill(job.pidOf(2), 'SIGSTOP');
  job.child.kill(signal);
  expect((await job.done).status).toBe(status);
  await until(() => expect([0, 1, 2].map(job.pidOf).filter(isRunning)).toEqual([]));
});

test('a trace has calls, steps, kernels and arrows of all ranks, on one clock', async () => {
  const file = scratch({
    'main.mjs': `import { init } from ${LIBRARY};
      const comm = await init();
      const data = comm.device.alloc('int32', 3e5);
      await comm.allReduce(data, { algorithm: 'ring' });
      await comm.device.launch(${JSON.stringify(fixture('kernels'))}, 'add', { args: [data, 1] });
      await comm.destroy();`,
  });
  expect(
    (await hccl(['run', '--ranks', 3, '--dilation', 500, '--trace', file('trace.json'), file('main.mjs')])).status,
  ).toBe(0);
  const { traceEvents } = JSON.parse(readFileSync(file('trace.json'), 'utf8'));
  const count = (category) => traceEvents.filter((event) => event.cat === category).length;
  // Each rank sends 4 slices of 400,000 bytes, in 4 chunks each.
  expect(['call', 'step', 'kernel', 'send', 'recv'].map(count)).toEqual([3, 12, 3, 48, 48]);
  const tails = new Map(traceEvents.filter(({ ph }) => ph === 's').map((event) => [event.id, event]));
  const heads = traceEvents.filter(({ ph }) => ph === 'f');
  expect(heads).toHaveLength(48);
  for (const head of heads) {
    expect(head.pid).toBe((tails.get(head.id).pid + 1) % 3);
    expect(head.ts - tails.get(head.id).ts).toBeCloseTo(5 * 500, -2);
  }
});

test('queued calls follow one another at the pace of the model, however late the timers are', async () => {
  const file = scratch({
    'main.mjs': `import { init } from ${LIBRARY};
      const comm = await init({ algorithm: 'rd' });
      const data = comm.device.alloc('int8', 1);
      await comm.allReduce(data);
      await Promise.all(Array.from({ length: 41 }, () => comm.allReduce(data)));
      await comm.destroy();`,
  });
  await hccl(['run', '--ranks', 2, '--dilation', 4000, '--trace', file('trace.json'), file('main.mjs')]);
  const { traceEvents } = JSON.parse(readFileSync(file('trace.json'), 'utf8'));
  const departures = traceEvents.filter(({ cat, pid }) => cat === 'send' && pid === 0).map(({ ts }) => ts);
  const periods = range(20).map((i) => departures.at(-1 - 2 * i) - departures.at(-3 - 2 * i));
  // These are deadlines, not readings of the clock: each of two calls costs 10 µs and a latency of 5, and nothing else.
  expect(periods.toSorted((a, b) => a - b)[10] / 4000).toBeCloseTo(30, 2);
});

test('in an unpaced trace, chunks take time, and no arrow points back', async () => {
  const file = scratch();
  const args = 'bench allreduce --ranks 2 --fabric none --algo ring --bytes 6M -n 3 --trace'.split(' ');
  expect((await hccl([...args, file('trace.json')])).status).toBe(0);
  const { traceEvents } = JSON.parse(readFileSync(file('trace.json'), 'utf8'));
  const tails = new Map(traceEvents.filter(({ ph }) => ph === 's').map(({ id, ts }) => [id, ts]));
  const heads = traceEvents.filter(({ ph }) => ph === 'f');
  expect(heads.length).toBeGreaterThanOrEqual(3 * 12);
  expect(heads.filter(({ id, ts }) => ts < tails.get(id))).toEqual([]);
  expect(traceEvents.filter(({ args, dur }) => args?.bytes === 2 ** 20 && dur <= 1)).toEqual([]);
});

test("runRanks shows the failing rank's own stack and output, not those of ranks that only noticed", async () => {
  const file = scratch({
    'ranks.mjs':
      'export default async function body(comm) {\n  if (comm.rank === 1) {\n    console.log("last words");\n    throw new RangeError("oops");\n  }\n  await comm.barrier();\n}',
  });
  const error = await runRanks(file('ranks.mjs'), { shape: 3 }).catch((caught) => caught);
  expect(error).toMatchObject({
    name: 'RangeError',
    rank: 1,
    message: expect.stringMatching(/rank 1: oops[^]*last words/),
  });
  expect(error.stack).toMatch(/at body .*ranks.mjs:4/);
});

test('no rank outlives its timeout or its stop', async () => {
  const file = scratch({ 'ranks.mjs': 'export default () => { console.log("up"); for (;;); }' });
  await expect(runRanks(file('ranks.mjs'), { timeoutMs: 1500 })).rejects.toThrow(/timed out after 1.5 s/);
  const ranks = await startRanks(file('ranks.mjs'));
  await ranks.waitFor(1, /up/);
  await ranks.stop();
  expect(ranks.ranks.map(({ pid, signal }) => [isRunning(pid), signal])).toEqual([
    [false, 'SIGKILL'],
    [false, 'SIGKILL'],
  ]);
  await expect(ranks.waitFor(0, 'never')).rejects.toThrow(/without printing/);
});

test('jobs side by side do not meet', async () => {
  const jobs = [1, 2, 3].map((args) =>
    onRanks({ shape: 2, args }, async (comm, value) => {
      const data = Int32Array.of(value);
      await comm.allReduce(data);
      return data;
    }),
  );
  expect((await Promise.all(jobs)).map(([data]) => data[0])).toEqual([2, 4, 6]);
});

test('--restart replaces rank 0, and the status is that of the last processes', async () => {
  const trace = scratch()('trace.json');
  const { status, stdout, stderr } = await hccl(
    ['run', '--ranks', 3, '--restart', 1, '--trace', trace, fixture('elastic'), 0],
    { env: { HCCL_TLS: '1' } },
  );
  expect([status, stdout.match(/with 0,1,2/g)?.length], stderr).toEqual([0, 3]);
  expect(stdout).toMatch(/\[0\] pid \d+ rejoined/);
  expect(stderr).toMatch('rank 0 was killed by SIGKILL; starting rank 0 again (restart 1 of 1)');
  expect(readFileSync(trace, 'utf8').match(/allGatherObject/g).length).toBeGreaterThanOrEqual(3);
});

test('a replacement that no grow takes does not keep the launcher waiting', async () => {
  const { status, stderr } = await hccl(['run', '--ranks', 2, '--restart', 1, fixture('elastic'), 1, 'shrunk']);
  expect(status).toBe(1);
  expect(stderr).toMatch('rank 1 could not rejoin, as no rank is left to call grow');
});

test.each([
  ['rn', 'run'],
  ['run --rnaks 2 main.js', '--ranks'],
  ['run --ranks 2 --keepgoing main.js', '--keep-going'],
  ['plan alreduce --ranks 2', 'allreduce'],
  ['plan allreduce --ranks 2 --algo mesh+rign', 'ring'],
  ['plan allreduce --ranks 2 --op summ', 'sum'],
  ['plan allreduce --ranks 2 --set callUS=1', 'callUs'],
])('hccl %s suggests %s', async (line, meant) => {
  expect(await hccl(line)).toMatchObject({ status: 2, stderr: expect.stringContaining(`(did you mean ${meant}?)`) });
});

test("a Python script gets torchrun's variables, and the backend on its path", async () => {
  const file = scratch({
    'train.py': '',
    python:
      '#!/bin/sh\necho "$RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $3 $(ls "${PYTHONPATH%%:*}"/hccl_torch/group.py)"',
  });
  chmodSync(file('python'), 0o755);
  const run = (...flags) => hccl(['run', '--shape', '1+2', ...flags, file('train.py'), 'arg']);
  const { stdout } = await run('--python', file('python'));
  const found = inRepository('dist/python/hccl_torch/group.py');
  expect(stdout.trim().split('\n').sort()).toEqual(
    ['[0] 0/3 0/1 0', '[1] 1/3 0/2 1', '[2] 2/3 1/2 1'].map((start) => `${start} arg ${found}`),
  );
  expect(await run('--python', file('absent'))).toMatchObject({ status: 2, stderr: expect.stringContaining('ENOENT') });
  expect((await run('--python', file('python'), '--restart', 1)).stderr).toMatch(/cannot grow back/);
});
