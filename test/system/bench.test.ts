// `hccl bench` has buffers and a check for each collective, and each takes a job of its own to try.
import { expect, test } from 'vitest';
import { hccl } from '../support/index.js';

test.each(
  'reduce broadcast allgather allgatherv reducescatter reducescatterv scatter gather alltoall alltoallv'.split(' '),
)('bench checks %s, out of place and in place, in the format of nccl-tests', async (collective) => {
  const { status, stdout } = await hccl(
    `bench ${collective} --ranks 3 --fabric none -b 1000 -e 100K -f 100 -n 1 -w 0 -d bfp16 -o avg -r 1 --format nccl-tests`,
  );
  const rows = stdout
    .trim()
    .split('\n')
    .filter((line) => !line.startsWith('#'))
    .map((line) => line.trim().split(/\s+/));
  const sizes = ['reduce', 'broadcast'].includes(collective)
    ? [
        ['1000', '500'],
        ['100000', '50000'],
      ]
    : [
        ['960', '160'],
        ['99984', '16664'],
      ];
  expect([status, ...rows.map((row) => [row.length, ...row.slice(0, 3), row[8], row[12]])]).toEqual([
    0,
    ...sizes.map((size) => [13, ...size, 'bfloat16', '0', '0']),
  ]);
  expect(stdout).toMatch(/Out of bounds values : 0 OK/);
});
