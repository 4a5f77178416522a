// Needs a Docker engine with the compose plug-in.
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fixture, hccl, inRepository, scratch, start } from '../support/index.js';

const PROJECT = `hccl-test-${process.pid}`;
const COMPOSE = ['compose', '--project-name', PROJECT, '--file', inRepository('docker-compose.yml'), '--ansi', 'never'];
const docker = (...args) => execFileSync('docker', args, { encoding: 'utf8', stdio: 'pipe' });
const up = (env, ...flags) => start('docker', [...COMPOSE, 'up', ...flags], { env });
const container = (server) => `${PROJECT}-server-${server}-1`;
const exitCodes = () =>
  [0, 1].map((server) => Number(docker('inspect', '--format', '{{.State.ExitCode}}', container(server))));

/** Starts ranks that all-reduce until something stops them. Tests are not in the image, so the script is copied in. */
async function looping(env) {
  expect(
    (await up({ ...env, HCCL_SCRIPT: 'loop.js' }, '--no-start', '--no-build', '--force-recreate').done).status,
  ).toBe(0);
  for (const server of [0, 1]) docker('cp', fixture('loop'), `${container(server)}:/app/loop.js`);
  const job = up({ ...env, HCCL_SCRIPT: 'loop.js' }, '--no-build', '--no-recreate');
  await vi.waitFor(() => expect(job.result.stdout.match(/pid \d+/g)).toHaveLength(8), { timeout: 90_000 });
  return job;
}

beforeAll(() => void docker('info'));
afterAll(() => void docker(...COMPOSE, 'down', '--volumes', '--rmi', 'all', '--timeout', '1'));

test('up --build runs the benchmark across containers, as a user other than root', async () => {
  const { status, stdout, stderr } = await up({ HCCL_ALGO: 'mesh+ring' }, '--build').done;
  expect(status, stdout + stderr).toBe(0);
  expect(exitCodes(), stdout).toEqual([0, 0]);
  const rows = [...stdout.matchAll(/iB +mesh\+ring +([\d.]+) +([\d.]+) .* 0$/gm)];
  expect(rows, stdout).toHaveLength(4);
  console.log(
    'measured over predicted, across containers:',
    rows.map(([, time, predicted]) => (time / predicted).toFixed(4)).join(' '),
  );
  expect(docker('inspect', '--format', '{{.Config.User}} {{.HostConfig.PortBindings}}', container(0)).trim()).toBe(
    'node map[]',
  );
});

test('the job is encrypted, and a container on its network cannot join without the secret that it has made', async () => {
  expect((await up({}, '--no-start', '--no-build', '--force-recreate').done).status).toBe(0);
  docker('start', container(0));
  const intrude = (...variables) => {
    const env = ['HCCL_ROOT=server-0:29600', ...variables].flatMap((each) => ['--env', each]);
    const command = 'hccl run --shape 2x4 --server 1 bench'.split(' ');
    return start('docker', ['run', '--rm', '--network', `${PROJECT}_fabric`, ...env, `${PROJECT}-ranks`, ...command])
      .done;
  };
  expect((await intrude('HCCL_INSECURE=1')).stderr).toMatch('it uses TLS');
  expect((await intrude('HCCL_TOKEN=a guess')).stderr).toMatch('it has another token');
  const secret = docker('exec', container(0), 'cat', '/run/hccl/token').trim();
  expect(secret).toHaveLength(32);
  expect(docker('inspect', container(0))).not.toContain(secret);
  docker('start', container(1));
  expect(docker('wait', container(0), container(1))).toBe('0\n0\n');
});

test('when a container is killed, the other names one of its ranks and fails', async () => {
  const job = await looping({ HCCL_TOKEN: 'a secret' });
  docker('kill', container(1));
  expect((await job.done).stdout + job.result.stderr).toMatch(/server-0.*HCCL_E_REMOTE.*ranks? [4-7]/);
  expect(exitCodes()).toEqual([1, 137]);
});

test("when rank 0's container is killed, the engine restarts it, and the job grows back", async () => {
  const { stdout: yaml } = await hccl(`compose --shape 2x2 --restart 1 --image ${PROJECT}-ranks elastic.js`);
  const compose = COMPOSE.with(COMPOSE.indexOf('--file') + 1, scratch({ 'compose.yml': yaml })('compose.yml'));
  const run = (...args) => start('docker', [...compose, ...args]).done;
  const logs = () => [0, 1].map((server) => docker('logs', container(server))).join('');
  expect((await run('up', '--no-start', '--force-recreate')).status).toBe(0);
  for (const server of [0, 1]) docker('cp', fixture('elastic'), `${container(server)}:/app/elastic.js`);
  await run('start');
  await vi.waitFor(() => expect(logs().match(/pid \d+/g)).toHaveLength(4), { timeout: 90_000, interval: 500 });
  // The engine restarts no container that `docker kill` has stopped, or that has run for under ten seconds.
  await sleep(10_000);
  process.kill(Number(docker('inspect', '--format', '{{.State.Pid}}', container(0))), 'SIGKILL');
  await vi.waitFor(() => expect(logs().match(/with 0,1,2,3/g)).toHaveLength(4), { timeout: 90_000, interval: 500 });
  expect(logs().match(/rejoined/g)).toHaveLength(2);
  expect(docker('wait', container(0), container(1))).toBe('0\n0\n');
});

test('stop needs no SIGKILL', async () => {
  const job = await looping({});
  docker(...COMPOSE, 'stop');
  await job.done;
  for (const code of exitCodes()) expect([143, 1]).toContain(code);
});
