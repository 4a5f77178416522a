// Commands must lose no file, and must refuse what is absurd in one line, with status 2.
import { readdirSync, readFileSync, watch, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { CLI, hccl, inRepository, scratch, start } from '../support/index.js';

const MAIN = `import { init } from '${inRepository('dist/index.js')}';
const comm = await init();
await comm.allReduce(new Float32Array(8));`;
const STEP = JSON.stringify({ ranks: 2, ops: [{ computeUs: 100 }, { collective: 'allreduce', bytes: 1024 }] });
const LOG = [
  'collective,servers,devices,bytes,timeUs',
  ...[10, 14, 18, 22].map((n) => `allreduce,1,2,${2 ** n},${20 + 2 ** n / 15000}`),
];
const inputs = () =>
  scratch({ 'main.mjs': MAIN, 'step.json': STEP, 'log.csv': LOG.join('\n'), 'fabric.json': '{"extends":"a2"}' });
const contentsOf = (file) =>
  Object.fromEntries(readdirSync(file()).map((name) => [name, readFileSync(file(name), 'utf8')]));

test.each([
  'run --ranks 2 --trace OUT main.mjs',
  'run --ranks 2 --record OUT main.mjs',
  'bench allreduce --ranks 2 --fabric none --bytes 1K -n 1 --report OUT',
  'plan allreduce --ranks 2 --bytes 1K --report OUT',
  'show allreduce --ranks 2 --report OUT',
  'replay step.json --ranks 2 --trace OUT',
  'replay step.json --ranks 2 --report OUT',
])('%s replaces its own earlier output, and nothing else', async (command) => {
  const file = inputs();
  const before = contentsOf(file);
  const statusWith = async (name) => (await hccl(command.replace('OUT', name), { cwd: file() })).status;
  expect(await Promise.all(Object.keys(before).map(statusWith))).toEqual([2, 2, 2, 2]);
  expect(contentsOf(file)).toEqual(before);
  expect([await statusWith('out'), await statusWith('out')]).toEqual([0, 0]);
});

test('a run that never began, a failed write and a signal each leave the earlier trace', async () => {
  const file = inputs();
  const options = { cwd: file() };
  await hccl('workload new --model llama-7b --tp 4 --dp 8 -o large.json', options);
  await hccl('replay step.json --ranks 2 --trace trace', options);
  writeFileSync(file('main.mjs'), 'syntax error(');
  const before = contentsOf(file);
  const replay = [CLI, ...'replay large.json --shape 4x8 --trace trace'.split(' ')];

  expect((await hccl('run --ranks 2 --trace trace main.mjs', options)).status).toBe(1);
  const limited = await start(
    'sh',
    ['-c', 'trap "" XFSZ; ulimit -f 8; exec "$@"', 'sh', process.execPath, ...replay],
    options,
  ).done;
  expect([limited.status, limited.stderr]).toEqual([1, expect.stringContaining('cannot be written')]);
  const { child, done } = start(process.execPath, replay, options);
  const watcher = watch(file(), () => child.kill('SIGTERM'));
  await done;
  watcher.close();
  expect([child.signalCode, contentsOf(file)]).toEqual(['SIGTERM', before]);
});

const kernel = (args) => `{"cat":"kernel","name":"nccl","ts":1,"dur":9,"args":${JSON.stringify(args)}}`;

test.each([
  [
    'a trace that is nested',
    () => gzipSync(`{"traceEvents":${'['.repeat(3e7)}`),
    'replay f --ranks 2',
    'nested too deeply',
  ],
  [
    'a trace with one huge event',
    () => gzipSync(`{"traceEvents":[[${'{},'.repeat(3e7)}`),
    'replay f --ranks 2',
    /too large for a heap|no whole event/,
  ],
  [
    'a workload of empty objects',
    () => gzipSync(`{"ops":[${`[${'{},'.repeat(1e5)}0],`.repeat(200)}0]}`),
    'replay f --ranks 2',
    'too large for a heap',
  ],
  [
    "SimAI's text",
    () => gzipSync(`HYBRID_TRANSFORMER x\n1${'\n'.repeat(3e7)}`),
    'replay f --ranks 2',
    'too many lines',
  ],
  ['a log', () => `log${'\n'.repeat(6e7)}`, 'calibrate f --out o', 'too many lines'],
  ['a log of one line', () => `bytes,timeUs${','.repeat(6e7)}`, 'calibrate f --out o', 'is too long'],
])('%s cannot fill the heap', async (_, content, command, cause) => {
  const options = { cwd: scratch({ f: content() })(), env: { NODE_OPTIONS: '--max-old-space-size=1024' } };
  expect(await hccl(command, options)).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) });
});

test('nor can an MSCCL file', async () => {
  const options = { cwd: scratch({ 'f.xml': `<algo>${'<a/>'.repeat(7.9e6)}</algo>` })() };
  expect(await hccl('verify --plugin f.xml --ranks 2', options)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching('too many tags'),
  });
});

test.each([
  ['workload convert trace.json -o out', 'In split size'],
  [`replay step.json --ranks 2 --straggler 0=${'9'.repeat(400)}`, '--straggler'],
  ['replay compute.json --ranks 2 --scale 1e300', 'the limit is'],
  ['workload new --model llama-7b --tflops 1e-300 -o out', '--tflops'],
  ['workload new --layers 1 --hidden 4194304 --seq 4194304 --tp 2 -o out', /limit|at most|from 0 to/],
  ['run --ranks 2 --dilation 1e300 main.mjs', '--dilation'],
  ['run --ranks 2 --grace 1e300 main.mjs', '--grace'],
])('%s is refused', async (command, cause) => {
  const file = inputs();
  const splits = {
    'Collective name': 'all_to_allv',
    'In msg nelems': 8,
    'Out msg nelems': 8,
    dtype: 'Float',
    'Group size': 2,
    'In split size': '[3, -1]',
  };
  writeFileSync(file('trace.json'), `{"distributedInfo":{"rank":0,"world_size":2},"traceEvents":[${kernel(splits)}]}`);
  writeFileSync(file('compute.json'), '{"ranks":2,"ops":[{"computeUs":1}]}');
  const { status, stderr } = await hccl(command, { cwd: file() });
  expect([status, stderr.trim().split('\n')]).toEqual([2, [expect.stringMatching(cause)]]);
  expect(readdirSync(file())).not.toContain('out');
});

test('run takes --algo', async () => {
  const file = scratch({ 'main.mjs': 'console.log(process.env.HCCL_ALGO)' });
  expect((await hccl(`run --ranks 1 --algo mesh+ring ${file('main.mjs')}`)).stdout).toBe('[0] mesh+ring\n');
});
