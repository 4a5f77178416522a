// What the logs of nccl-tests and rccl-tests say besides their times. Every call here moves its size at 8 GB/s.
import { expect, test } from 'vitest';
import { range } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { Source } from '@hccl/files';
import { readSweeps } from './sweep.js';

const SIZES = [2 ** 16, 2 ** 20, 2 ** 24];
const TIMES = [8.192, 131.072, 2097.152];

const listOf = (servers, size, { host = (server) => `n${server}`, group = (_rank) => 0 } = {}) =>
  range(servers * size).map(
    (rank) =>
      `#  Rank ${rank} Group ${group(rank)} Pid 7 on ${host(Math.floor(rank / size))} device ${rank % size} [0x1${rank % size}] GPU`,
  );

function logOf({ above = [], list = listOf(2, 2), call = 'sum -1', blocks = 1, bus = 12, wrong = ['0', '0'] }) {
  const halves = (timeUs) => wrong.map((cell) => `${timeUs}  8.00  ${bus.toFixed(2)}  ${cell}`).join('  ');
  return [
    ...above,
    '# Using devices',
    ...list,
    '#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong',
    ...SIZES.map((bytes, i) => `  ${bytes}  ${bytes / 4 / blocks}  float  ${call}  ${halves(TIMES[i])}`),
    '# Out of bounds values : 0 OK',
    '',
  ].join('\n');
}

function read(text, file = 'x.log', given = {}) {
  const notes = [];
  const sweeps = readSweeps(file, text, given, { source: new Source('log', file), note: (note) => notes.push(note) });
  const [{ topology, points }] = sweeps;
  const times = points.map(({ timeUs }) => Number(timeUs.toFixed(3)));
  return { ...sweeps[0], sweeps, shape: shapeOf(topology), times, notes: notes.join('\n') };
}

const GATHER_OF_4 = { call: 'none -1', blocks: 4, bus: 6 };

test('split groups are communicators that run at once', () => {
  const across = logOf({ list: listOf(2, 2, { group: (rank) => rank % 2 }), bus: 8 });
  expect(read(across)).toMatchObject({
    shape: '2x1',
    hosts: ['n0', 'n1'],
    notes: expect.stringMatching(/2 communicators at once/),
  });
  expect(read(across).split.groups.join(' ')).toBe('0,2 1,3');
  expect(shapeOf(read(across).split.world)).toBe('2x2');
  const inside = logOf({ list: listOf(2, 4, { group: (rank) => rank | 3 }) });
  expect(read(inside)).toMatchObject({ shape: '1x4', hosts: undefined });
  // Older releases print no groups.
  expect(() => read(across.replace(/Group \d /g, ''))).toThrow(/on 2 ranks, and not on 2x2; give the shape/);
});

test('servers of one name are told apart by their devices', () => {
  const text = logOf({ list: listOf(2, 2, { host: () => 'pod' }) });
  expect(read(text)).toMatchObject({ shape: '2x2', hosts: ['pod', 'pod'] });
  // A scheduler that shows each process one device makes them all device 0.
  expect(read(logOf({ list: listOf(1, 4) }).replace(/device \d/g, 'device 0')).shape).toBe('1x4');
});

const LONG = listOf(4, 4);
test.each([
  ['by its counts', { ...GATHER_OF_4, blocks: 16, bus: 7.5, list: [...LONG.slice(0, 8), '...'] }],
  ['by its bus bandwidths, though nothing marks the cut', { bus: 15, list: LONG.slice(0, 8) }],
  ['from its ends', { call: 'none 0', bus: 8, list: [LONG[0], '...', LONG[15]] }],
])('a shortened list is made whole %s', (_, log) =>
  expect(read(logOf(log))).toMatchObject({ shape: '4x4', notes: expect.stringContaining('of its 16 ranks') }),
);

test('a list that is too short to tell needs a shape that the rows bear out', () => {
  const text = logOf({ bus: 15, list: [...LONG.slice(0, 4), '...'] });
  expect(() => read(text)).toThrow(/list of devices is not whole/);
  expect(() => read(logOf({ call: 'none 0', bus: 8, list: [...LONG.slice(0, 8), '...'] }))).toThrow(/is not whole/);
  expect(read(text, 'a-2x8.log').shape).toBe('2x8');
  expect(() => read(text, 'a-4x8.log')).toThrow(/on 16 ranks, and not on 4x8/);
  expect(read(text, 'a.log', { shape: '4x8' })).toMatchObject({
    shape: '4x8',
    notes: expect.stringMatching(/16 ranks/),
  });
});

test.each([
  ['allGather', GATHER_OF_4],
  ['allToAll', { ...GATHER_OF_4, wrong: ['0', 'N/A'] }],
  ['reduceScatter', { ...GATHER_OF_4, call: 'sum -1' }],
  ['broadcast', { call: 'none 0', bus: 8 }],
  ['reduce', { call: 'sum 2', bus: 8 }],
  ['sendRecv', { bus: 8, wrong: ['0', 'N/A'] }],
])("the rows show %s, whatever make's output names", (operation, log) => {
  const above = ['Linking  all_reduce.o > all_reduce_perf', 'Linking  scatter.o > scatter_perf'];
  expect(read(logOf({ ...log, above }))).toMatchObject({ operation, notes: '' });
});

test('a name in passing gives way to the rows, and the user overrules both', () => {
  expect(read(logOf({ ...GATHER_OF_4, above: ['Job name: all_reduce_perf'] })).operation).toBe('allGather');
  expect(read(logOf({ call: 'none 0', bus: 8 }), 'x.log', { collective: 'allreduce' })).toMatchObject({
    operation: 'allReduce',
    shape: '2x2',
    notes: expect.stringMatching(/seems to be of broadcast/),
  });
});

test('rows that two benchmarks print alike need a name', () => {
  const text = logOf({ ...GATHER_OF_4, wrong: ['N/A', 'N/A'] });
  expect(() => read(text)).toThrow(/gives the collective;/);
  expect(read(text, 'alltoall.log').operation).toBe('allToAll');
  expect(read(`./all_gather_perf -b 8 | tee alltoall_perf.log\n${text}`).operation).toBe('allGather');
});

test("the host's times give way to the bandwidths", () => {
  const text = logOf({})
    .replace(/[\d.]+(?= {2}8.00)/g, '5.5')
    .replaceAll(' time', ' cputime');
  expect(read(text)).toMatchObject({ times: TIMES, notes: expect.stringContaining('-C 1') });
});

test('a lone row whose time disagrees with its bandwidth is left out', () => {
  const text = logOf({}).replace(
    '# Out',
    '4096  1024  float  sum  -1  99.00  8.00  12.00  0  99.00  8.00  12.00  0\n$&',
  );
  expect(read(text)).toMatchObject({ times: TIMES, notes: expect.stringContaining('disagree in 1 row') });
});

test("an old all-gather's bandwidths leave out a rank's own block", () => {
  const text = logOf({ ...GATHER_OF_4, call: '', wrong: ['0e+00', '0e+00'] }).replaceAll('8.00', '6.00');
  expect(read(text, 'all_gather.log')).toMatchObject({ times: TIMES, notes: '', hasWrongResults: false });
});

test.each([
  ['a count with an exponent', (text) => text.replace('12.00  0', '12.00  8.38861e+06'), 2, /1 row with wrong/],
  ['a starred error', (text) => text.replace('12.00  0', '12.00  2e-01*'), 2, /1 row with wrong/],
  ['the verdict alone', (text) => text.replace('0 OK', '2 FAILED'), 3, /FAILED/],
  ['a run in place', (text) => text.replace(/12.00 {2}0\n# Out.*/, '12.00  5'), 3, /FAILED/],
  ['every row', (text) => text.replaceAll('12.00  0', '12.00  5'), 3, /in every row/],
  [
    'a rank of hccl_test other than the root',
    () =>
      'local rank_id 3, check result failed, 80 | 1.00 | 0.08 | failed\n80 | 1.00 | 0.08 | success\n160 | 1.00 | 0.16 | success',
    1,
    /1 row with wrong/,
  ],
])('wrong results show in %s', (_, spoil, rows, note) => {
  const { hasWrongResults, times, notes } = read(spoil(logOf({})), 'allreduce-2x2.log');
  expect([hasWrongResults, times.length, notes]).toEqual([true, rows, expect.stringMatching(note)]);
});

test.each([
  ['export NCCL_ALGO=Ring', 'multi-ring'],
  ['mpirun -x NCCL_ALGO=tree \\\n ./all_reduce_perf -b 8', 'ring+tree'],
  ['NCCL_ALGO=Ring\nn0:1:2 [0] NCCL INFO NCCL_ALGO set by environment to ring;allreduce:tree', 'ring+tree'],
  ['export NCCL_ALGO="allgather:ring"', 'library'],
])('%s is read as %s', (line, algorithm) =>
  expect(read(logOf({ above: [line] }))).toMatchObject({ algorithm, notes: '' }),
);

test.each([
  'export NCCL_ALGO=Ring,Tree',
  'export NCCL_ALGO=NVLS',
  '# export NCCL_ALGO=Ring',
  'export NCCL_ALGO=Ring\nunset NCCL_ALGO',
  'Next time, try NCCL_ALGO=Ring',
])('%s leaves the algorithm in doubt, unless it is given', (line) => {
  const text = logOf({ above: [line] });
  expect(read(text)).toMatchObject({ algorithm: 'library', notes: expect.stringMatching(/sets NCCL_ALGO.*add @algo/) });
  expect(read(text, 'x.log', { algo: 'ring' })).toMatchObject({ algorithm: 'ring', notes: '' });
});

test("an exported algorithm holds for later runs, a command's does not, and the user's wins", () => {
  const twice = (line) => logOf({ above: [line] }) + logOf({ list: listOf(1, 4) });
  const algorithms = (line) => read(twice(line)).sweeps.map(({ algorithm }) => algorithm);
  expect(algorithms('export NCCL_ALGO=Ring')).toEqual(['multi-ring', 'ring']);
  expect(algorithms('NCCL_ALGO=Ring ./all_reduce_perf -b 8')).toEqual(['multi-ring', 'library']);
  expect(read(twice('export NCCL_ALGO=Ring'), 'x.log', { algo: 'rhd' })).toMatchObject({
    algorithm: 'rhd',
    notes: expect.stringMatching(/seems to be of multi-ring/),
  });
});

test.each([
  ['# nThread 1 iters: 20 agg iters: 16 validation: 1', /\(-m\)/],
  ['# Blocking Enabled: wait', /\(-z\)/],
  ['./all_reduce_perf -b 8 -a 2', /fastest rank/],
  ['./all_reduce_perf -a 3\n# nThread 1 iters: 20 agg iters: 1 validation: 1', /^$/],
])('the note under %s', (line, note) => expect(read(logOf({ above: [line] })).notes).toMatch(note));

test('alltoallv_perf has its own counts', () => {
  const sentByRank1 = (above, size, count = 240) => {
    const row = `${size}  ${count}  float  none  -1  10.00  ${(size / 1e4).toFixed(2)}  ${(size * 0.75e-4).toFixed(2)}  0`;
    const [{ countOf }] = read([above, ...listOf(2, 2), row].join('\n'), 'alltoallv.log').points;
    return range(4).map((to) => countOf(1, to));
  };
  expect(sentByRank1('', 3840)).toEqual([480, 0, 160, 320]);
  expect(sentByRank1('NCCL_TESTS_ALLTOALLV_SPREAD=0.5', 3840)).toEqual([360, 120, 200, 280]);
  // With the default spread, blocks of 682.7, 1365.3 and 2048 bytes would be rounded down to 4080 in all.
  expect(sentByRank1('', 4096, 256)).toEqual([256, 256, 256, 256]);
  expect(sentByRank1('rccl-tests: Version develop', 3840)).toEqual([120, 240, 360, 240]);
  expect(() => sentByRank1('', 3840, 0)).toThrow(/MATRIX_FILE/);
  expect(() => sentByRank1('', 3808)).toThrow(/sets NCCL_TESTS_ALLTOALLV_SPREAD/);
});

const runOf = (time) => ({ time, alg_bw: 8, bus_bw: 12, nwrong: 0 });
const REPORT = JSON.stringify({
  args: ['/opt/all_reduce_perf', '-g', '2'],
  env: ['HOME=/', 'NCCL_ALGO=Tree'],
  config: { nthreads: 1, ngpus: 2, devices: ['a', 'b'].map((hostname, i) => ({ rank: 2 * i, hostname, device: 0 })) },
  results: SIZES.map((size, i) => {
    const call = { size, count: size / 4, type: 'float', redop: 'sum', root: '    -1' };
    return { ...call, out_of_place: runOf(TIMES[i]), in_place: { ...runOf(1), nwrong: null } };
  }),
});

test("nccl-tests' JSON lists one device for each process", () => {
  const whole = { operation: 'allReduce', shape: '2x2', hosts: ['a', 'b'], algorithm: 'ring+tree', times: TIMES };
  expect(read(REPORT)).toMatchObject({ ...whole, notes: '', hasWrongResults: false });
  expect(read(REPORT.replace(/"time":[\d.]+/g, '"cpu_time":5'))).toMatchObject(whole);
  expect(read(REPORT.replace('"nwrong":0', '"nwrong":3'))).toMatchObject({
    times: TIMES.slice(1),
    hasWrongResults: true,
  });
  expect(() => read(REPORT.replace('"size":65536', '"size":"big"'))).toThrow(/results\[0\].size/);
});

const RECORDS = SIZES.flatMap((size, i) =>
  [0, 1].map((inPlace) => ({
    ...{ name: 'AllReduce', nodes: 1, ranks: 4, ranksPerNode: 4, gpusPerRank: 1, size, type: 'float', redop: 'sum' },
    ...{ inPlace, time: inPlace ? 1 : TIMES[i], algBw: 8, busBw: 12, wrong: '0' },
  })),
);
const RCCL_HEADER = 'collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong';

test.each([
  ['JSON', JSON.stringify(RECORDS)],
  ['lines of JSON', RECORDS.map((record) => JSON.stringify(record)).join('\n')],
  ['CSV', [RCCL_HEADER, ...RECORDS.map((record) => Object.values(record).join())].join('\n')],
])("rccl-tests' %s counts its ranks, but not their servers", (_, text) => {
  expect(read(text, 'run-2x2')).toMatchObject({ vendor: 'nccl', operation: 'allReduce', shape: '2x2', times: TIMES });
  expect(() => read(text)).toThrow(/counts 4 ranks but not their servers/);
  expect(() => read(text, 'run-2x4')).toThrow(/on 4 ranks, and not on 2x4/);
});
