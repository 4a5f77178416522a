// `hccl calibrate`, and what `hccl plan` makes of its file.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hccl, hcclJson, range, scratch } from './support/index.js';

const timeOf = (bytes) => 90 + bytes / 2 / 14_000;
const ROWS = range(8)
  .map((i) => 4096 * 4 ** i)
  .map((bytes) => `${bytes} | ${timeOf(bytes).toFixed(2)} | ${(bytes / timeOf(bytes) / 1000).toFixed(5)} | success`);

test('a log that was cut off becomes a fabric, by which plan predicts its times', async () => {
  const file = scratch({ 'run 1.txt': `${ROWS.join('\r\n')}\r\n268435456 | 96` });
  const args = ['calibrate', `${file('run 1.txt')}@shape=4,collective=allreduce`, '--out', file('f.json')];
  const { status, stdout, stderr } = await hccl([...args, '--json']);
  const { errorPercent, logs } = JSON.parse(stdout);
  expect([status, logs]).toEqual([
    0,
    [{ file: file('run 1.txt'), collective: 'allreduce', shape: '1x4', points: 8, errorPercent }],
  ]);
  expect(stderr).toMatch(/1 row cut off/);

  const { sizes } = await hcclJson(
    `plan allreduce --ranks 4 -b 4K -e 256M -f 4 --algo library --fabric ${file('f.json')}`,
  );
  const errors = sizes
    .slice(0, 8)
    .map(({ bytes, candidates }) => Math.abs(candidates[0].predictedUs / timeOf(bytes) - 1));
  expect((100 * errors.reduce((a, b) => a + b)) / 8).toBeCloseTo(errorPercent, 2);
  expect(errorPercent).toBeLessThan(2);
  expect(sizes.slice(-2).map(({ evidence }) => evidence)).toEqual(['measured', 'extrapolated']);
  expect(sizes[0].candidates).toMatchObject([{ requested: 'library', algorithm: 'mesh' }]);

  const before = readFileSync(file('f.json'), 'utf8');
  expect(await hccl(args)).toMatchObject({ status: 2, stderr: expect.stringMatching(/exists already/) });
  expect(readFileSync(file('f.json'), 'utf8')).toBe(before);
});

test('plan puts fabrics side by side, with each value that is set', async () => {
  const args =
    'plan allreduce --shape 4x1 --bytes 4096000 --algo ring --fabric a2 --fabric 910a --set interServer.bandwidthGBps=1,2';
  const { results } = await hcclJson(args);
  expect(results.map(({ fabric, candidates }) => [fabric, candidates[0].predictedUs])).toEqual(
    ['a2', '910a'].flatMap((name) =>
      [1, 2].map((rate) => [
        `${name} interServer.bandwidthGBps=${rate}`,
        expect.closeTo((name === 'a2' ? 10 : 0) + 6 * (60 + 1024 / rate)),
      ]),
    ),
  );
  expect((await hccl(args)).stdout).toMatch(
    /a2 interServer.bandwidthGBps=2 +ring +3442.0 +0.53x.*nominal[^]*stated figures/,
  );
});
