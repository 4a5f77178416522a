// `hccl check`, and its function, on logs in the layouts of the benchmarks.
import { calibrate, check } from 'hccl-node/model';
import { expect, test } from 'vitest';
import { hccl, range, scratch } from './support/index.js';

const FABRIC = { extends: 'gpu', callUs: 20, interServer: { bandwidthGBps: 10, latencyUs: 0, stepUs: 0 } };
const SIZES = range(4).map((i) => 2 ** (22 + i));
/** In an all-reduce of two ranks, each sends as many bytes as it has. */
const timeOf = (bytes, slowdown) => slowdown * (20 + bytes / 10_000);

const headOf = (hosts) => [
  '# Collective test starting: all_reduce_perf',
  '# Using devices',
  ...hosts.map((host, rank) => `#  Rank  ${rank} Group  0 Pid 7 on ${host} device  0 [0000:1b:00] GPU`),
];

function ncclLog(hosts, slowdown = 1, wrong = 0) {
  const rows = SIZES.map((bytes) => {
    const us = timeOf(bytes, slowdown);
    const half = [us.toFixed(1), (bytes / us / 1000).toFixed(2), (bytes / us / 1000).toFixed(2), wrong];
    return [bytes, bytes / 4, 'float', 'sum', -1, ...half, ...half].join('  ');
  });
  const columns = '#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong';
  return [...headOf(hosts), columns, ...rows, '# Avg bus bandwidth : 9', ''].join('\n');
}

test('the command names the hosts in doubt and the runs that would tell, with status 1', async () => {
  const file = scratch({
    'slow.log': ncclLog(['n1', 'n2;x'], 3),
    'fine.log': ncclLog(['n3', 'n4']),
    'fabric.json': JSON.stringify(FABRIC),
  });
  const { status, stdout } = await hccl(['check', file('slow.log'), file('fine.log'), '--fabric', file('fabric.json')]);
  expect(status).toBe(1);
  expect(stdout).toMatch(/take 3.0 times as long.* between servers.\n.*which of n1 and n2;x is at fault/);
  expect(stdout).toContain("mpirun -H 'n2;x:1,n4:1' -np 2 ./build/all_reduce_perf -b 4M -e 32M -f 2 -g 1\n");
});

test('the function resolves for any verdict, and rejects bad input', async () => {
  const file = scratch({ ab: ncclLog(['a', 'b']), ac: ncclLog(['a', 'c'], 2), bc: ncclLog(['b', 'c'], 2) });
  const logs = ['ab', 'ac', 'bc'].map(file);
  expect(await check({ logs: logs[0], fabric: FABRIC })).toMatchObject({ version: 1, healthy: true, findings: [] });
  expect(await check({ logs, fabric: FABRIC })).toMatchObject({
    healthy: false,
    findings: [{ level: 'interServer', servers: ['c'], slowdown: 2 }],
  });
  await expect(check({ logs })).rejects.toThrow(/fabric takes a preset/);
  await expect(check({ logs, fabric: 'none' })).rejects.toThrow(/says nothing about hardware/);
});

test('calibrate remarks on a log that is far slower than its base, but not than the default one', async () => {
  const logs = scratch({ slow: ncclLog(['a', 'b'], 3) })('slow');
  const notesOf = async (fabric) => (await calibrate({ logs, fabric })).notes.join('\n');
  expect(await notesOf(FABRIC)).toMatch(/3.0 times as long as the base.*hccl check/);
  expect(await notesOf(undefined)).not.toMatch(/hccl check/);
});

test('wrong results, a crash and a hang are faults, but running out of memory is not', async () => {
  const file = scratch({
    bc: ncclLog(['b', 'c']),
    wrong: ncclLog(['a', 'b'], 1, 5),
    crash: `${ncclLog(['a', 'b'])}b: Test NCCL failure common.cu:1 'remote process exited'\n`,
    hang: headOf(['a', 'c']).join('\n'),
    stuck: ncclLog(['a', 'b']).replace(/# Avg.*/s, '1073741824  268435456  float  sum  -1'),
    memory: `${ncclLog(['a', 'b'])}a: Test CUDA failure common.cu:1 'out of memory'\n`,
  });
  const findingsOf = async (name) => (await check({ logs: [file('bc'), file(name)], fabric: FABRIC })).findings;
  expect(await findingsOf('wrong')).toMatchObject([{ symptom: 'wrongResults', servers: ['a'] }]);
  for (const name of ['crash', 'hang', 'stuck'])
    expect(await findingsOf(name)).toMatchObject([{ symptom: 'failure', servers: ['a'] }]);
  expect(await findingsOf('memory')).toEqual([]);
});

test('the hosts of a log that names none can be given', async () => {
  const csvOf = (slowdown) =>
    [
      'collective,servers,devices,bytes,timeUs',
      ...SIZES.map((bytes) => `allreduce,2,1,${bytes},${timeOf(bytes, slowdown)}`),
    ].join('\n');
  const file = scratch({ fine: csvOf(1), slow: csvOf(3) });
  const logs = [`${file('fine')}@hosts=a+b`, `${file('slow')}@hosts=a+c`, `${file('slow')}@hosts=b+c`];
  expect((await check({ logs, fabric: FABRIC })).findings).toMatchObject([{ servers: ['c'] }]);
  await expect(check({ logs: `${file('fine')}@hosts=a`, fabric: FABRIC })).rejects.toThrow(/1 host.* 2 servers/);
});
