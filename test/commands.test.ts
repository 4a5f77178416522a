import { simulate } from 'hccl-node/algorithms';
import { expect, test } from 'vitest';
import { fixture, hccl, hcclJson, scratch } from './support/index.js';

test.each([
  ['frobnicate', /not a command/],
  ['run --ranks 2 missing.js', /no script "missing.js"/],
  ['run --shape 2y4 x.js', /shape "2y4"/],
  ['run --ranks 2 --shape 2x2 x.js', /once/],
  ['bench allreduce', /no cluster/],
  ['bench allreduce --ranks 2 --algo pairwise', /these do/],
  ['bench allreduce --ranks 2 -b 1X', /"1X"/],
  ['bench allreduce --ranks 2 -b 1 -e 1G -i 1', /1000 sizes/],
  ['bench allreduce --ranks 2 --report /no/such/page.html', /cannot be written/],
  ['bench broadcast --ranks 2 -r 2', /--root/],
  ['plan allreduce --ranks 2 --fabric nope', /no preset/],
  ['plan allreduce --ranks 2 --byts 1M', /byts/],
  ['plan allreduce --ranks 2 --set interServer.speed=1', /unknown key "speed"/],
  ['calibrate package.json --out f.json', /no whole row/],
  ['table check package.json', /not a rank table/],
  ['table new --shape 2x2 -o package.json', /exists already/],
  ['k8s --shape 2x2 --name Bad_Name', /--name/],
])('hccl %s exits with 2 and one line', async (args, message) => {
  const { status, stdout, stderr } = await hccl(args);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/^hccl: .*\n$/);
  expect(stderr).toMatch(message);
});

test('table check reads what table new writes', async () => {
  const file = scratch({ 'table.json': (await hccl('table new --shape 2x2x1')).stdout });
  expect(await hcclJson(`table check ${file('table.json')}`)).toEqual({
    ranks: 4,
    servers: [[0], [1], [2], [3]],
    pods: [
      [0, 1],
      [2, 3],
    ],
    warnings: [],
  });
  expect((await hccl('table check rank-tables/uneven-8+2.json')).stdout).toMatch(
    /10 ranks, 2 servers[^]*rank +\| 8 \| 9 \|/,
  );
});

test('plan ranks the candidates, and bench runs those and makes the same choice', async () => {
  const plan = await hcclJson('plan allreduce --shape 2x2 --bytes 1M');
  const times = plan.candidates.map((each) => each.predictedUs);
  expect(times.map(Math.fround)).toEqual(times.map(Math.fround).toSorted((a, b) => a - b));
  expect(plan.candidates[0].algorithm).toBe(plan.chosen);
  expect(simulate('auto', { collective: 'allreduce', shape: '2x2', bytes: 2 ** 20 }).predictedUs).toBe(times[0]);
  expect(plan.hcclAlgo.line).toMatch(/^allreduce=level0:NA;level1:\S+$/);
  const { rows, version } = await hcclJson(
    'bench all_reduce --shape 2x2 --bytes 1M --algo all,auto --dilation 100 -n 1',
  );
  expect(version).toBe(1);
  expect(rows.map((row) => [row.requested, row.algorithm, row.predictedUs, row.wrong])).toEqual([
    ...plan.candidates.map((each) => [each.algorithm, each.algorithm, each.predictedUs, 0]),
    ['auto', plan.chosen, times[0], 0],
  ]);
  for (const row of rows) expect(row.busbwGBps).toBeCloseTo((1.5 * 2 ** 20) / row.timeUs / 1000);
  // A rank that is late may send its chunks in another order than the simulator's, and now and then in a better one.
  // So one row may beat its prediction, but none may beat its slowest link.
  plan.candidates.forEach(({ slowestLink }, i) => expect(rows[i].timeUs).toBeGreaterThan(slowestLink.busyUs));
  expect(rows.filter((row) => row.timeUs < 0.999 * row.predictedUs).length).toBeLessThanOrEqual(2);
});

test('plan says where the winner changes', async () => {
  expect((await hccl('plan allreduce --shape 2x4 -b 1K -e 16M -f 128')).stdout).toMatch(
    /winner changes from \S+ to \S+ between[^]*lower bound[^]*HCCL's own rule/,
  );
});

test('a host-bound row is marked and never wins, and auto dilation slows a call down', async () => {
  const { stdout } = await hccl('bench allreduce --ranks 2 --bytes 16M --dilation 1 --algo ring,rd -n 1');
  expect(stdout.match(/host-bound$/gm)).toHaveLength(2);
  expect(stdout).not.toMatch(/winner/);
  const [{ dilation, predictedUs }] = (await hcclJson('bench allreduce --ranks 2 --bytes 1M -n 1')).rows;
  expect(dilation * predictedUs).toBeGreaterThanOrEqual(200_000);
});

test('bench writes the formats of hccl_test and CSV', async () => {
  const args = 'bench allreduce -p 2 --fabric none -b 1K -e 3K -i 1K -n 2 -w 1 --format';
  const lines = (await hccl(`${args} hccl_test`)).stdout.trim().split('\n');
  expect(lines.slice(0, 2)).toEqual([
    'the minbytes is 1024, maxbytes is 3072, iters is 2, warmup_iters is 1',
    'data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:',
  ]);
  expect(lines.slice(2)).toEqual(
    [1024, 2048, 3072].map((size) =>
      expect.stringMatching(`^${size} {13} \\| [\\d. ]{14} \\| [\\d. ]{20} \\| success$`),
    ),
  );
  const csv = (await hccl(`${args} csv`)).stdout
    .trim()
    .split('\n')
    .map((line) => line.split(','));
  expect(csv.map((cells) => [cells.length, cells[2]])).toEqual(
    ['bytes', '1024', '2048', '3072'].map((size) => [11, size]),
  );
});

test('the check of bench can fail', async () => {
  const env = { NODE_OPTIONS: `--import ${fixture('corrupt')}` };
  const { status, stdout, stderr } = await hccl(
    'bench allreduce --ranks 2 --fabric none --bytes 64K -n 1 -c 2 --json',
    { env },
  );
  expect([status, JSON.parse(stdout).rows[0]]).toMatchObject([1, { wrong: 3, winner: false }]);
  expect(stderr).toMatch(/rank 1, block 0: 3 wrong; element 0 is/);
});

test('a line pasted from nccl-tests runs, with notes, and names its ranks', async () => {
  const { status, stdout, stderr } = await hccl(
    'bench ./build/sendrecv_perf -b 8 -e 8G -f 1073741824 -g 2 -t 1 -p 0 -n 1 --fabric none --format nccl-tests',
  );
  expect([status, stdout.match(/^ +\d+/gm).map(Number)]).toEqual([0, [8]]);
  expect(stdout.match(/^# +Rank +\d .* on +server-0 device +\d/gm)).toHaveLength(2);
  expect(stderr).toMatch(/the limit is 1 GiB[^]*-p 0 has no meaning here/);
});

test("hccl_test's sizes are rounded up, and one call has no spread", async () => {
  const args = 'bench all_gatherv_test -p 3 -b 8 -e 32 -f 2 -t 1 -n 1 --fabric none';
  const { rows } = await hcclJson(args);
  expect(rows).toMatchObject([12, 24, 36].map((bytes) => ({ bytes, wrong: 0, spread: null })));
});

test('plan answers for the least size that can run, and stars the fastest', async () => {
  const tiny = await hccl('plan allgather --shape 4x1 -b 4 -e 128 --algo ring --json');
  expect(JSON.parse(tiny.stdout).sizes.map(({ bytes }) => bytes)).toEqual([64, 128]);
  expect(tiny.stderr).toMatch('the least size of allGather on 4 ranks is 64 B');
  const { stdout } = await hccl('plan allreduce --shape 2x2 --bytes 4M -d bf16 -o avg');
  expect(stdout).toMatch(/over bound\n\* \S+ /);
  expect(stdout).toMatch('auto chooses strict, at');
});
