import { expect, test } from 'vitest';
import { Source } from '@hccl/files';
import { shapeOf } from '@hccl/cluster';
import { readSweeps } from './sweep.js';

const devices = (hosts) =>
  hosts.map((host, rank) => `#  Rank  ${rank} Group  0 Pid  4711 on  ${host} device  ${rank % 2} [0x07] A GPU`);
const ROWS = [
  '           0             0     float     sum      -1     9.00    0.00    0.00      0     9.02    0.00    0.00      0',
  '        1024           256     float     sum      -1    20.48    0.05    0.08      0    19.00    0.05    0.08      0',
  '     1048576        262144     float     sum      -1    131.1    8.00   12.00      0    130.0    8.07   12.10      0',
  '  1073741824     268435456     float     sum      -1   107374   10.00   15.00      0   107000   10.03   15.05      0',
];
const TABLE = [
  '# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 1024(factor) warmup iters: 5 iters: 20',
  '# Using devices',
  ...devices(['a', 'a', 'b', 'b']),
  '#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong',
  ...ROWS,
  '# Out of bounds values : 0 OK',
  '# Avg bus bandwidth    : 9.03',
];
const NCCL = [
  '# Collective test starting: all_reduce_perf',
  ...TABLE,
  '# Collective test concluded: all_reduce_perf',
  '',
].join('\n');
const HCCL = `the minbytes is 1024, maxbytes is 1073741824, iters is 20, warmup_iters is 10
data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:
1024              | 20.48          | 0.05000              | success
1048576           | 131.10         | 7.99829              | NULL
1073741824        | 107374.00      | 10.00002             | success
`;
const CSV =
  'collective,servers,devices,bytes,timeUs\nallreduce,2,2,1024,20.48\nallreduce,2,2,1048576,131.1\nallreduce,2,2,1073741824,107374\n';
const WHOLE = 'allReduce 2x2: 1024 20.48, 1048576 131.1, 1073741824 107374';

function read(text, file = 'x.log', given = {}) {
  const notes = [];
  const sweeps = readSweeps(file, text, given, { source: new Source('log', file), note: (note) => notes.push(note) });
  const describe = ({ operation, topology, points }) =>
    `${operation} ${shapeOf(topology)}: ${points.map(({ bytes, timeUs }) => `${bytes} ${timeUs}`).join(', ')}`;
  return [...sweeps.map(describe), ...notes];
}

test.each([
  ['as printed', NCCL],
  ['with CRLF', NCCL.replaceAll('\n', '\r\n')],
  ["behind mpirun's tags", NCCL.replace(/^(?=.)/gm, '[1,0]<stdout>:')],
  ["behind srun's labels", NCCL.replace(/^(?=.)/gm, ' 0: ')],
  ['behind time stamps', NCCL.replace(/^(?=.)/gm, '2026-01-05T10:11:12.1234567Z ')],
  ['quoted in a mail, with its spaces lost', NCCL.replace(/ +/g, ' ').replace(/^(?=.)/gm, '> ')],
  ['pasted with no-break spaces', NCCL.replaceAll(' ', '\u00a0')],
  [
    "with NCCL's own line inside a row",
    NCCL.replace('    131.1', 'b:17:29 [0] NCCL INFO Connected all rings\n    131.1'),
  ],
  [
    'with other output inside a row, behind labels',
    NCCL.replace('    131.1', '\n10-0-0-7:17:29 [0] net.cc:9 NCCL WARN slow\nretrying\n    131.1').replace(
      /^/gm,
      '0: ',
    ),
  ],
  ["with mpirun's tags inside its rows", NCCL.replace(/(?<=-1| {6}0)(?= {2})/g, '[1,0]<stdout>:')],
  ["with NCCL's table of thresholds", NCCL.replace('#       size', 'b:17:29 [0] NCCL INFO limits 8/8 | 512 | 512\n$&')],
  ['with half of each row', NCCL.replace(/(?<=\.\d\d {6}0) .*/g, '')],
  [
    'with statistics and time stamps',
    NCCL.replace(/\.\d\d {6}0/g, '$&  9.1  9.9  9.8  1.20').replace(/1.20$/gm, '$&  2026-01-05 10:11:12'),
  ],
  ['after a run that failed', `${devices([...'aaaabbbb']).join('\n')}\nSegmentation fault\n${NCCL}`],
  ['of a release with no root', NCCL.replaceAll('      -1', '')],
  ['under its command', `$ mpirun -np 4 ./build/all_reduce_perf -b 8 -e 1G\n${TABLE.join('\n')}`],
  ['of hccl_test, under its command', `mpirun -n 4 ./bin/all_reduce_test -b 1K -e 1G -p 2\n${HCCL}`],
  ['under no name at all', TABLE.join('\n')],
  [
    'of hccl_test with bus bandwidths, under a command of two lines',
    `mpirun -n 4 \\\n  ./all_reduce_test -p 2\n${HCCL.replace(/\| ([\d.]{7,}) +(?=\| [sN])/g, (cell, rate) => `${cell}| ${1.5 * rate} `)}`,
  ],
  [
    'of hccl_test that counts a GB as 2^30 bytes',
    `mpirun -n 4 ./all_reduce_test -p 2\n${HCCL.replace('7.99829', '7.44899').replace('10.00002', '9.31324')}`,
  ],
  ['of CSV', CSV],
  ['of CSV with thousands', CSV.replace('1048576', '"1,048,576"').replace(',107374\n', ',"107,374"\n')],
  [
    'of CSV with points for thousands',
    CSV.replaceAll(',', ';').replaceAll('.', ',').replace(';1024', ';1.024').replace(';107374\n', ';107.374\n'),
  ],
  [
    'of CSV from a spreadsheet',
    `Times\n\n${CSV.replaceAll(',', ';').replaceAll('.', ',').replaceAll('allreduce', '"All_Reduce"')};;;;\n`,
  ],
])('a log %s is read', (_, text) => expect(read(text)).toEqual([WHOLE]));

test("the collective and the shape come from the user, else from the log, else from the file's name", () => {
  expect(read(HCCL, 'runs/8x8/all-reduce_2x2.txt')).toEqual([WHOLE]);
  expect(read(HCCL, 'reduce_scatter-8x8.txt', { collective: 'allreduce', shape: '2x2' })).toEqual([WHOLE]);
  expect(read(NCCL, 'allgather-8x8.log')).toEqual([WHOLE]);
  expect(read(NCCL, 'x.log', { shape: '4x1' })).toEqual([
    WHOLE.replace('2x2', '4x1'),
    expect.stringMatching(/seems to be of 2x2.*4x1, as @shape says/),
  ]);
  expect(read(CSV, 'x.csv', { collective: 'reduce' })).toEqual([
    WHOLE.replace('allReduce', 'reduce'),
    expect.stringMatching(/seems to be of allReduce.*as @collective says/),
  ]);
  expect(read(TABLE.join('\n'), 'allgather.log')).toEqual([WHOLE, expect.stringMatching(/name says allGather/)]);
});

test('a file may hold several tables', () => {
  expect(read(NCCL + NCCL.replaceAll('all_reduce', 'sendrecv').replace('15.00', '10.00'))).toEqual([
    WHOLE,
    WHOLE.replace('allReduce', 'sendRecv'),
  ]);
});

test.each([NCCL, HCCL, CSV])('a log that is cut off anywhere gives only whole rows (%#)', (text) => {
  const lastRowAt = text.lastIndexOf('\n', text.lastIndexOf('107374')) + 1;
  // In CSV, a last number that has lost digits looks like any other.
  const rowEnd = text === CSV ? text.lastIndexOf(',') + 1 : text.indexOf('\n', lastRowAt) - 1;
  for (let at = lastRowAt + 1; at <= rowEnd; at++)
    expect(read(text.slice(0, at), 'allreduce-2x2.log'), text.slice(lastRowAt, at)).toEqual([
      WHOLE.slice(0, WHOLE.lastIndexOf(',')),
      expect.stringContaining('cut off'),
    ]);
});

test.each([
  ['', /x.log: the file is empty/],
  ['Segmentation fault\n', /no whole row of times/],
  [HCCL, /gives the collective or the shape; add that as in x.log@collective=allreduce,shape=2x8/],
  [NCCL.replace(/.*Rank {2}[13].*\n/g, ''), /gives the shape, as its list of devices is not whole/],
  [NCCL.replace('131.1', '9.5').replace('107374 ', '9000 '), /times disagree with its bandwidths.*-C 1/],
  [NCCL.replace('107374 ', '107.374 '), /not in microseconds, as 1073741824 bytes at 10 GB.s cannot take 107.374 us/],
  [CSV.replace('131.1', 'fast'), /line 3: timeUs is "fast"/],
  [CSV.replace('1048576', '1,048,576'), /line 3: it has 7 cells/],
  [CSV.replaceAll('allreduce', 'scan'), /"scan" is not a collective/],
  [CSV.replaceAll('2,2', '1,1'), /of one rank/],
  [CSV.replaceAll('2,2', '4000,8'), /the limit for allReduce is 16384/],
])('bad log %# is refused', (text, message) => expect(() => read(text)).toThrow(message));

test('one run for each size is one sweep', () => {
  const runs = ROWS.slice(1).map((row) => NCCL.replace(ROWS.join('\n'), row));
  expect(read([...runs, runs[0]].join(''))).toEqual([WHOLE, 'allReduce 2x2: 1024 20.48']);
});

const tsv = (...rows) => ['bytes\ttimeUs', ...rows.map((row) => row.join('\t'))].join('\n');

test('a comma in a time groups thousands where a decimal one cannot be, and is else refused', () => {
  const readTsv = (...rows) => read(tsv(...rows), 'allreduce-1x4.tsv')[0];
  expect(readTsv([1024, 21], [65536, '1,279'])).toBe('allReduce 1x4: 1024 21, 65536 1279');
  expect(readTsv([2 ** 28, '20,154'])).toBe('allReduce 1x4: 268435456 20154');
  expect(readTsv([1024, '21,5'], [65536, '31,279'])).toBe('allReduce 1x4: 1024 21.5, 65536 31.279');
  expect(readTsv(['256.000', '21.500'])).toBe('allReduce 1x4: 256 21.5');
  expect(() => readTsv([1024, 21], [65536, '31,279'])).toThrow(/line 3.*may be 31.279 or 31279/);
});

test('a size that hccl_test rounded up is the one that it moved', () => {
  // 4096 elements become 128 for each of 48 ranks.
  expect(read('16384 | 100.00 | 0.24576 | success', 'alltoall-6x8.log')).toEqual(['allToAll 6x8: 24576 100']);
});

test("hccl_test's command gives the type, and a script's commands give nothing for certain", () => {
  const reading = { source: new Source('log', 'x'), note: () => {} };
  const [{ points }] = readSweeps('x', `mpirun -n 4 all_reduce_test -p 2 -d bfp16 -o max\n${HCCL}`, {}, reading);
  expect(points[0]).toMatchObject({ elementBytes: 2, data: { dtype: 'bf16', op: 'max' } });
  const script = 'mpirun -n 4 all_gather_test -p 2\nmpirun -n 4 all_reduce_test -p 2\n';
  expect(read(script + HCCL)).toEqual([WHOLE]);
  expect(() => read(script + HCCL + HCCL)).toThrow(/gives the collective;/);
});
