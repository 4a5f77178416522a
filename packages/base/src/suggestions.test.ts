import { expect, test } from 'vitest';
import { didYouMean } from './suggestions.js';

const NAMES = ['algorithm', 'stream', 'timeoutMs', 'op', 'root'];

test.each([
  ['algoritm', 'algorithm'],
  ['algo', 'algorithm'],
  ['timeout_ms', 'timeoutMs'],
  ['roto', 'root'],
  ['OP', 'op'],
])('%s is taken for %s', (typed, meant) => expect(didYouMean(typed, NAMES)).toBe(` (did you mean ${meant}?)`));

test.each(['tag', 'x', 'colour', '', 7, 'stream'.repeat(100)])('%s is taken for nothing', (typed) =>
  expect(didYouMean(typed, NAMES)).toBe(''),
);

test('all names that are as near are offered', () =>
  expect(didYouMean('xor', ['sum', 'bor', 'bxor'])).toBe(' (did you mean bor or bxor?)'));
