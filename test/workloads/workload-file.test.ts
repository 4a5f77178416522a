import { expect, test } from 'vitest';
import { formatWorkload, parseWorkload } from '@hccl/workload';
import { SOURCE, workloadOf } from '../support/workloads.js';

const call = { collective: 'allreduce', bytes: 8 };

test.each([
  [{ ops: [call, { collective: 'allreduce' }] }, 'ops[1] has no size'],
  [{ ops: [{ send: [[0, 1]] }] }, 'ops[0].bytes is missing'],
  [{ ops: [{ send: [[0]], bytes: 1 }] }, 'ops[0].send[0] is [ 0 ], but must be a pair'],
  [{ ops: [{ send: [[0, 4]], bytes: 1 }] }, 'ops[0] names rank 4, but the last rank is 3'],
  [{ ops: [{ ...call, byte: 1 }] }, 'ops[0] has the unknown key "byte"'],
  [{ ops: [{ ...call, collective: 'sum' }] }, 'ops[0].collective is "sum"'],
  [{ ops: [{ bytes: 1 }] }, 'one of the keys computeUs, collective and send'],
  [{ ops: [{ ...call, group: 'constructor' }] }, 'ops[0] names the group "constructor"'],
  [{ ops: [{ ...call, root: 4 }] }, 'ops[0] has the root 4'],
  [
    {
      ops: [
        { ...call, after: ['b'] },
        { ...call, id: 'b' },
      ],
    },
    'ops[0] is after "b", which is ops[1]',
  ],
  [{ ops: [{ ...call, after: ['c'] }] }, 'the id of no op'],
  [
    {
      ops: [
        { ...call, id: 'a' },
        { ...call, id: 'a' },
      ],
    },
    'ops[1] has the id "a", as ops[0] has',
  ],
  [{ ops: [{ computeUs: [1, 2] }] }, 'one for each of 4 ranks'],
  [{ ops: [{ computeUs: -1 }] }, 'ops[0].computeUs is -1'],
  [{ ops: [{ collective: 'alltoallv', matrix: [[1]] }] }, 'needs a matrix of 4 by 4'],
  [{ ops: [{ ...call, blocks: [1, 1, 1, 1] }] }, 'has blocks, which allReduce does not take'],
  [
    {
      groups: {
        tp: [
          [0, 1],
          [1, 2],
        ],
      },
      ops: [call],
    },
    'the group "tp" names rank 1 twice',
  ],
  [{ version: 2, ops: [call] }, 'version is 2'],
  [{ ranks: 4096, ops: Array(10_000).fill(call) }, 'the limit is 40000000'],
])('a faulty workload is refused with its place: %#', (file, message) => {
  expect(() => workloadOf({ ranks: 4, ...file })).toThrow(message);
});

test('a workload is written so that it reads back the same, whatever its names', () => {
  const workload = workloadOf({
    ranks: 2,
    assumptions: ['a "quoted" line'],
    groups: JSON.parse('{"__proto__": [[1, 0]]}'),
    matrices: {
      m: [
        [0, 1],
        [2, 0],
      ],
    },
    ops: [
      { collective: 'All_To_AllV', group: '__proto__', matrix: 'm', id: 7 },
      { computeUs: [5], ranks: [1], after: 7 },
    ],
  });
  expect(workload.ops).toEqual([
    { collective: 'allToAllV', group: '__proto__', matrix: 'm', id: '7' },
    { computeUs: [5], ranks: [1], after: ['7'] },
  ]);
  expect(parseWorkload(SOURCE, formatWorkload(workload))).toEqual(workload);
});
