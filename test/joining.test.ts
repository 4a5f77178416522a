// Ranks started by hand, and what else may turn up at their ports.
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import {
  byHand,
  fixture,
  freePort,
  hccl,
  inRepository,
  range,
  reportOf,
  scratch,
  start,
  until,
} from './support/index.js';

async function job(size, shared = {}) {
  const port = await freePort();
  const rank = (id, env, ...args) =>
    byHand({ HCCL_ROOT: `127.0.0.1:${port}`, RANK_SIZE: `${size}`, RANK_ID: `${id}`, ...shared, ...env }, ...args);
  return { port, rank };
}

const listening = (port) =>
  until(() =>
    once(
      connect(port, '127.0.0.1').on('connect', function () {
        this.destroy();
      }),
      'connect',
    ),
  );

test('with no table and no rank, the world is of one', async () => {
  expect(await reportOf(byHand({}))).toEqual({ rank: 0, size: 1, localRank: 0, localSize: 1, sum: 1 });
});

test.each([
  { RANK_ID: '3', RANK_SIZE: '1' },
  { SLURM_PROCID: '0', SLURM_NTASKS: '4', SLURM_STEP_ID: '-5' },
])('with %j and no table, the world is of one', async (env) =>
  expect(await reportOf(byHand(env))).toMatchObject({ rank: 0, size: 1, sum: 1 }),
);

test("MPICH's PMI_ID without a size is an error, not a world of one", async () => {
  expect((await reportOf(byHand({ PMI_ID: '0', PMI_PORT: 'localhost:1' }))).message).toMatch(/PMI_ID.*RANK_SIZE/);
});

test('ranks start in any order, from a table that names no address of this machine', async () => {
  const env = {
    RANK_TABLE_FILE: inRepository('rank-tables/pods-2x2x2.json'),
    HCCL_IF_BASE_PORT: `${await freePort()}`,
  };
  const others = range(7).map((i) => byHand({ ...env, RANK_ID: `${7 - i}` }));
  await sleep(1000);
  const reports = await Promise.all([byHand({ ...env, RANK_ID: '0' }), ...others.reverse()].map(reportOf));
  expect(reports).toEqual(range(8).map((rank) => ({ rank, size: 8, localRank: rank % 2, localSize: 2, sum: 36 })));
});

test.each([
  [
    'torchrun',
    (rank, port) => ({
      RANK: rank,
      WORLD_SIZE: 2,
      MASTER_ADDR: 'localhost',
      MASTER_PORT: port - 1,
      TORCHELASTIC_USE_AGENT_STORE: 'True',
    }),
  ],
  [
    'torchrun --standalone',
    (rank, port) => ({ RANK: rank, WORLD_SIZE: 2, LOCAL_WORLD_SIZE: 2, MASTER_ADDR: hostname(), MASTER_PORT: port }),
  ],
  ['mpirun -pmi-port', (rank, port) => ({ PMI_ID: rank, RANK_SIZE: 2, HCCL_IF_BASE_PORT: port })],
  [
    'a heterogeneous srun',
    (rank, port) => ({
      SLURM_PROCID: rank,
      SLURM_LOCALID: 0,
      SLURMD_NODENAME: ['other', 'localhost'][rank],
      SLURM_STEP_NUM_TASKS: 2,
      SLURM_STEP_NODELIST: 'localhost,other',
      HCCL_IF_BASE_PORT: port,
    }),
  ],
  [
    'srun',
    (rank, port) => ({
      SLURM_JOB_ID: 4,
      SLURM_PROCID: rank,
      SLURM_STEP_NUM_TASKS: 2,
      SLURM_STEP_NODELIST: 'localhost',
      HCCL_IF_BASE_PORT: port,
    }),
  ],
])("%s's variables are enough", async (_, envOf) => {
  const port = await freePort();
  expect(await Promise.all([0, 1].map((rank) => reportOf(byHand(envOf(rank, port)))))).toMatchObject([
    { rank: 0, sum: 3 },
    { rank: 1, sum: 3 },
  ]);
});

test.each([
  [{ HCCL_FABRIC: 'a3' }, /rank 0 has fabric a3.*fabric none/],
  [{ HCCL_BUFFSIZE: '8' }, /HCCL_BUFFSIZE\) 8.*HCCL_BUFFSIZE\) 200/],
  [{ RANK_SIZE: '8', RANK_TABLE_FILE: inRepository('rank-tables/2x4.json') }, /rank table 2x4.*rank table none/],
])('a rank with %j is named by all at init', async (odd, message) => {
  const { rank } = await job(3);
  const others = [rank(1), rank(2)];
  const reports = await Promise.all([rank(0, odd), ...others].map(reportOf));
  expect(reports).toEqual(
    range(3).map(() => ({
      code: 'HCCL_E_PARA',
      diagnostic: 'EI0005',
      ranks: [0],
      message: expect.stringMatching(message),
    })),
  );
});

test('a rank that never joins is named, and so is the address tried', async () => {
  const [first, second] = [await job(3), await job(2)];
  const ranks = [
    first.rank(0, { HCCL_CONNECT_TIMEOUT: '4' }),
    first.rank(2),
    second.rank(1, { HCCL_CONNECT_TIMEOUT: '0.3' }),
  ];
  expect(await Promise.all(ranks.map(reportOf))).toMatchObject([
    { code: 'HCCL_E_TIMEOUT', ranks: [1] },
    { code: 'HCCL_E_TIMEOUT', ranks: [1] },
    { code: 'HCCL_E_TIMEOUT', ranks: [0], message: expect.stringMatching(`127.0.0.1:${second.port}.*HCCL_ROOT`) },
  ]);
});

test('a rank that comes to an init that has failed is told the first cause', async () => {
  const { port, rank } = await job(3);
  const program = `import { init } from 'hccl-node';
    await init({ connectTimeoutMs: 300 }).catch((error) => console.log(error.code));
    process.stdin.resume();`;
  const env = { HCCL_ROOT: `127.0.0.1:${port}`, RANK_ID: '0', RANK_SIZE: '3', HCCL_FABRIC: 'none' };
  const root = start(process.execPath, ['--input-type=module', '-e', program], { env });
  await until(() => expect(root.result.stdout).toBe('HCCL_E_TIMEOUT\n'));
  expect(await reportOf(rank(1))).toMatchObject({ code: 'HCCL_E_TIMEOUT', ranks: [1, 2] });
  root.child.stdin.end();
  await root.done;
  expect((await reportOf(rank(2, { HCCL_CONNECT_TIMEOUT: '0.3' }))).message).toMatch(/or the job is gone/);
});

test('a signal aborts init while the root is stopped, and the process then exits by itself', async () => {
  const { port, rank } = await job(2);
  const root = rank(0);
  await listening(port);
  root.child.kill('SIGSTOP');
  const program =
    "import { init } from 'hccl-node'; await init({ signal: AbortSignal.timeout(1000) }).catch((error) => console.log(error.code, error.message))";
  const env = { HCCL_ROOT: `127.0.0.1:${port}`, RANK_ID: '1', RANK_SIZE: '2' };
  expect(await start(process.execPath, ['--input-type=module', '-e', program], { env }).done).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/HCCL_E_REMOTE.*aborted/),
  });
});

test("a second job on the same port is told of the port and the setting, and the first isn't disturbed", async () => {
  const { port, rank } = await job(2);
  const first = [rank(0, {}, 'hold'), rank(1, {}, 'hold')];
  await until(() => expect(first.map(({ result }) => result.stdout)).toEqual(['ready\n', 'ready\n']));
  for (const { message } of await Promise.all([rank(0), rank(1)].map(reportOf)))
    expect(message).toMatch(new RegExp(`${port}.*HCCL_ROOT.*HCCL_IF_BASE_PORT`));
  for (const { child } of first) child.stdin.end();
  expect(await Promise.all(first.map(reportOf))).toMatchObject([{ sum: 3 }, { sum: 3 }]);
});

test("outsiders never take a rank's place or disturb the job", async () => {
  const { port, rank } = await job(2, { HCCL_TOKEN: 'right', JOB_ID: 'new' });
  const root = rank(0);
  await listening(port);
  const url = `ws://127.0.0.1:${port}`;
  const closed = (socket) => new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));

  const strangers = await Promise.all([rank(1, { HCCL_TOKEN: 'wrong' }), rank(1, { JOB_ID: 'old' })].map(reportOf));
  expect(strangers.map(({ message }) => message)).toEqual([
    expect.stringMatching(/HCCL_TOKEN/),
    expect.stringMatching(/JOB_ID is "new"/),
  ]);
  expect((await once(request({ host: '127.0.0.1', port }).end(), 'response'))[0].statusCode).toBe(426);
  expect((await once(new WebSocket(url, { origin: 'http://localhost' }), 'error'))[0].message).toMatch(/403/);
  for (const message of ['', Buffer.alloc(100), Buffer.alloc(4e6)]) {
    const socket = new WebSocket(url);
    socket.on('open', () => socket.send(message));
    await closed(socket);
  }
  await closed(connect(port, '127.0.0.1').resume().end(Buffer.alloc(1e5, 'junk')));

  const silent = range(300).map(() =>
    connect(port, '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  onTestFinished(() => silent.forEach((socket) => socket.destroy()));
  await until(() => expect(silent.filter((socket) => socket.destroyed).length).toBeGreaterThanOrEqual(300 - 256));
  expect(await Promise.all([root, rank(1)].map(reportOf))).toMatchObject([{ sum: 3 }, { sum: 3 }]);
});

test('one launcher for each server joins into one job', async () => {
  const env = { HCCL_IF_BASE_PORT: `${await freePort()}` };
  const results = await Promise.all(
    ['server-0', '1'].map((server) => hccl(['run', '--shape', '2+1', '--server', server, fixture('sum')], { env })),
  );
  expect(results.map(({ status, stdout }) => [status, stdout.match(/"sum":6/g)?.length])).toEqual([
    [0, 2],
    [0, 1],
  ]);
});

test('one server may trace a large call while another does not', async () => {
  const env = { HCCL_IF_BASE_PORT: `${await freePort()}` };
  const file = scratch({
    'main.mjs': `import { init } from '${inRepository('dist/index.js')}';
      const data = new Int32Array(2e6).fill(1);
      await (await init()).allReduce(data);
      console.log(new Set(data));`,
  });
  const run = (...flags) => hccl(['run', '--shape', '1+1', ...flags, file('main.mjs')], { env });
  const results = await Promise.all([run('--server', 0, '--trace', file('trace.json')), run('--server', 1)]);
  expect(results).toMatchObject(Array(2).fill({ status: 0, stdout: expect.stringContaining('{ 2 }') }));
});

test('a program that ends without destroy exits, and fails no peer', async () => {
  const program = `import { init } from '${inRepository('dist/index.js')}'; await (await init()).broadcast(new Uint8Array(9e5), { algorithm: 'ring' });`;
  const file = scratch({ 'main.mjs': program });
  expect(await hccl(['run', '--ranks', 3, '--dilation', 3000, file('main.mjs')])).toMatchObject({
    status: 0,
    stderr: '',
  });
});
