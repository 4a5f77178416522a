import { expect, test } from 'vitest';
import { translate } from './pasted.js';

test.each([
  ['all_reduce_perf -b 8 -e 8G -f 2 -g 4', '--ranks 4 -b 8 -e 8G -f 2', 'all_reduce', 0],
  ['./build/alltoall_perf_mpi --ngpus=2 -t2 -c 10 -z 1', '--ranks 4 -c 1', 'alltoall', 2],
  ['bin/all_reduce_test -p 8 -t 1 -d fp32 -i 0', '-p 8 -d fp32', 'all_reduce', 2],
  ['all_reduce_test', '--ranks 8', 'all_reduce', 1],
  ['allreduce --shape 2x2 -g 4 -p 0 -o all', '--shape 2x2 -o sum', 'allreduce', 3],
  ['allreduce -p 2 --byts 8 --json', '-p 2 --byts 8 --json', 'allreduce', 0],
])('%s', (line, flags, collective, notes) => {
  const { args, notes: given } = translate(line.split(' '), false);
  expect(args.filter((word) => word !== collective).join(' ')).toBe(flags);
  expect([args[0], given.length]).toEqual([collective, notes]);
});

test("under a launcher, the launcher's ranks count", () => {
  expect(translate(['all_reduce_perf', '-g', '1'], true).args).toEqual(['all_reduce']);
});

test('a line that still begins with its launcher is told so', () => {
  expect(() => translate('mpirun -n 2 ./bin/all_reduce_test -p 2'.split(' '), false)).toThrow(/leave out mpirun/);
});
