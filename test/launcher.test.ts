// What `hccl run` does with its ranks' output, with signals, and on a machine that is not in order.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { CLI, fixture, hccl, inRepository, scratch, start, until } from './support/index.js';

const LIBRARY = JSON.stringify(inRepository('dist/index.js'));

const launch = (source, ...flags) =>
  start(process.execPath, [CLI, 'run', '--ranks', 2, ...flags, scratch({ 'main.mjs': source })('main.mjs')]);

async function launchUntilReady(source, ...flags) {
  const job = launch(`${source}; setInterval(() => {}, 1000); console.log('ready');`, ...flags);
  await until(() => expect(job.result.stdout.match(/ready/g)).toHaveLength(2));
  return job;
}

test.each(['stdout', 'stderr'])(
  'all that ranks write to %s before they fail arrives, with one diagnosis',
  async (name) => {
    const result = await launch(`import { init } from ${LIBRARY};
    const comm = await init();
    for (let line = 0; line < 20000; line++) process.${name}.write('line ' + line + '.'.repeat(80) + '\\n');
    await comm.allReduce(new Int8Array(1 + comm.rank));`).done;
    expect([result.status, result[name].match(/^\[[01]\] line \d+\.{80}$/gm).length]).toEqual([1, 40_000]);
    expect(result.stderr.match(/^hccl: .*/gm)).toEqual([
      expect.stringMatching(/ranks disagree/),
      "hccl: the job's error ended ranks 0, 1",
    ]);
  },
);

test('a rank behind a wrapper that drops its output still has its error diagnosed', async () => {
  const rank = scratch({
    'rank.mjs': `import { init } from ${LIBRARY};
      const comm = await init();
      await comm.allReduce(new Int8Array(1 + comm.rank));`,
  })('rank.mjs');
  const { status, stderr } = await launch(`import { spawnSync } from 'node:child_process';
    const command = ['-c', '"$0" "$1"', process.execPath, ${JSON.stringify(rank)}];
    process.exit(spawnSync('sh', command, { stdio: 'ignore' }).status);`).done;
  expect([status, stderr]).toEqual([1, expect.stringMatching(/ranks disagree[^]*error ended ranks 0, 1/)]);
});

test('progress that returns the carriage is shown as it comes', async () => {
  const job = launch(
    "if (process.env.RANK_ID === '1') process.stdout.write('10%\\r20%'); setInterval(() => {}, 1000);",
  );
  await until(() => expect(job.result.stdout).toBe('[1] 10%\r[1] 20%'));
});

test('ranks get time to save after SIGTERM, and are told of SIGUSR2', async () => {
  const job = await launchUntilReady(`
    process.on('SIGUSR2', () => console.log('warned'));
    process.on('SIGTERM', () => setTimeout(() => process.exit(console.log('saved')), 2500))`);
  job.child.kill('SIGUSR2');
  await until(() => expect(job.result.stdout.match(/warned/g)).toHaveLength(2));
  job.child.kill('SIGTERM');
  const { status, stdout } = await job.done;
  expect([status, stdout.match(/saved/g).length]).toEqual([143, 2]);
});

test.each([
  ['--grace has passed', '0.2', 1, /still running 0.2 s after SIGINT/],
  ['a second Ctrl-C comes', '1000', 2, /interrupted again/],
])('ranks that ignore Ctrl-C are killed when %s', async (_, grace, presses, note) => {
  const job = await launchUntilReady("process.on('SIGINT', () => {})", '--grace', grace);
  job.child.kill('SIGINT');
  if (presses > 1) await sleep(600).then(() => job.child.kill('SIGINT'));
  expect(await job.done).toMatchObject({ status: 130, stderr: expect.stringMatching(note) });
});

const oneLine = (cause) => expect.stringMatching(new RegExp(`^hccl: .*${cause}.*\\n$`));
const runSum = (flags, env) => hccl(['run', '--ranks', 2, ...flags, fixture('sum')], { env });

test('a missing temporary directory is named in one line', async () => {
  expect(await runSum([], { TMPDIR: scratch()('missing') })).toMatchObject({ status: 2, stderr: oneLine('TMPDIR') });
});

test.skipIf(!existsSync('/dev/full'))('a trace or a report on a full disk is named in one line', async () => {
  const results = [await runSum(['--trace', '/dev/full']), await hccl('plan allreduce --ranks 2 --report /dev/full')];
  for (const result of results) expect(result).toMatchObject({ status: 1, stderr: oneLine('ENOSPC') });
});

test("a trace that lost a rank's records does not pass for a whole one", async () => {
  const file = scratch({
    'main.mjs': `import { init } from ${LIBRARY};
      process.on('SIGXFSZ', () => {});
      const comm = await init();
      for (let call = 0; call < 500; call++) await comm.allReduce(new Int8Array(1));
      await comm.destroy();`,
  });
  // A limit on the size of files stands in for a temporary directory that fills up.
  const command = 'ulimit -f 20; exec "$0" "$1" run --ranks 2 --fabric none --trace /dev/null "$2"';
  const { status, stderr } = await start('/bin/sh', ['-c', command, process.execPath, CLI, file('main.mjs')]).done;
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^hccl: .*trace.*EFBIG/m)]);
});

test('a job on loopback runs where the network interfaces cannot be listed', async () => {
  const file = scratch({
    'sandbox.cjs': `require('node:os').networkInterfaces = () => { throw new Error('not permitted'); };
      require('node:module').syncBuiltinESMExports();`,
  });
  const env = { NODE_OPTIONS: `--require ${file('sandbox.cjs')}` };
  expect(await runSum([], env)).toMatchObject({ status: 0, stderr: '' });
  const { stdout } = await runSum([], { ...env, HCCL_SOCKET_IFNAME: 'lo' });
  expect(stdout).toMatch(/interfaces.*not permitted/);
});

test('on Windows, the launcher points to WSL', async () => {
  const file = scratch({ 'windows.cjs': "Object.defineProperty(process, 'platform', { value: 'win32' });" });
  const args = ['--require', file('windows.cjs'), CLI, 'run', '--ranks', 2, fixture('sum')];
  expect((await start(process.execPath, args).done).stderr).toEqual(oneLine('WSL'));
});
