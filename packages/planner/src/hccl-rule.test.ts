import { expect, test } from 'vitest';
import { MIB } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric } from '@hccl/fabric';
import { hcclAlgoLines, hcclChoice } from './hccl-rule.js';
import { problemOfBytes } from './sizes.js';

const problem = (collective, shape, bytes) => problemOfBytes(collective, parseShape(shape), bytes, 4, 0);

test("HCCL's own rule, and only lines that a real cluster takes", () => {
  const pick = (collective, shape, bytes, fabric = 'a2') =>
    hcclChoice(problem(collective, shape, bytes), loadFabric(fabric)).algorithm;
  expect(pick('allReduce', '3x8', MIB)).toBe('mesh+ring');
  expect(pick('allReduce', '4x8', 31 * MIB)).toBe('mesh+nhr');
  expect(pick('allReduce', '4x8', 32 * MIB)).toBe('pipeline');
  expect(pick('broadcast', '3x8', MIB)).toBe('mesh+rhd');
  expect(pick('allReduce', '8+2', MIB)).toBe('ring');
  expect(pick('allReduce', '1x8', MIB, '910a')).toBe('rd');
  expect(hcclAlgoLines(problem('reduce', '4x8', MIB), loadFabric('a2')).map(({ line }) => line)).toEqual([
    'reduce=level0:NA;level1:ring',
    'reduce=level0:NA;level1:H-D_R',
  ]);
  expect(hcclAlgoLines(problem('reduce', '1x8', MIB), loadFabric('a2'))).toEqual([]);
});
