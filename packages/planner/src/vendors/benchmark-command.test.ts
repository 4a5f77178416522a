import { execFileSync } from 'node:child_process';
import { parseShape } from '@hccl/cluster';
import { expect, it } from 'vitest';
import { benchmarkCommand, type BenchmarkRun } from './benchmark-command.js';

const commandOf = (shape: string, run: Partial<BenchmarkRun>): string =>
  benchmarkCommand({
    vendor: 'nccl',
    collective: 'allreduce',
    topology: parseShape(shape),
    minBytes: 8,
    maxBytes: 2 ** 33,
    ...run,
  });

it.each<[string, Partial<BenchmarkRun>, string]>([
  ['8x8', {}, 'mpirun -N 8 -np 64 ./build/all_reduce_perf -b 8 -e 8G -f 2 -g 1'],
  [
    '8+2',
    { collective: 'sendrecv', hosts: ['a', 'b.example'], environment: { NCCL_ALGO: 'Ring' } },
    'mpirun -H a:8,b.example:2 -np 10 env NCCL_ALGO=Ring ./build/sendrecv_perf -b 8 -e 8G -f 2 -g 1',
  ],
  [
    '1x8',
    { vendor: 'hccl', collective: 'reducescatter', minBytes: 8192, maxBytes: 1536 * 2 ** 20 },
    'mpirun -n 8 ./bin/reduce_scatter_test -b 8K -e 1536M -f 2 -p 8',
  ],
  [
    '2x8',
    { vendor: 'hccl', environment: { HCCL_ALGO: 'level0:NA;level1:NHR' } },
    "mpirun -f hostfile -n 16 env 'HCCL_ALGO=level0:NA;level1:NHR' ./bin/all_reduce_test -b 8 -e 8G -f 2 -p 8",
  ],
  [
    '2x1',
    { vendor: 'hccl', collective: 'sendrecv', hosts: ['a', 'b'] },
    'mpirun -hosts a:1,b:1 -n 2 ./bin/alltoall_test -b 8 -e 8G -f 2 -p 1',
  ],
])('writes the command for %s with %j', (shape, run, expected) => expect(commandOf(shape, run)).toBe(expected));

it('keeps the name of a host as text in a shell', () => {
  const command = commandOf('2x1', { hosts: ["it's", '$(echo x);*'] });
  const words = execFileSync('sh', ['-c', `printf '%s\\n' ${command}`], { encoding: 'utf8' }).split('\n');
  expect(words[2]).toBe("it's:1,$(echo x);*:1");
});
