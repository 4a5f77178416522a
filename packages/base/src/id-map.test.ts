import fc from 'fast-check';
import { expect, test } from 'vitest';
import { IdMap } from './id-map.js';

test('an IdMap behaves as a Map', () => {
  const check = (ids) => {
    const [ours, theirs] = [new IdMap(), new Map()];
    for (const id of ids) {
      expect(ours.get(id)).toBe(theirs.get(id));
      if (theirs.delete(id)) expect(ours.take(id)).toBe(`v${id}`);
      else {
        theirs.set(id, `v${id}`);
        ours.add(id, `v${id}`);
      }
    }
    expect(ours.entries()).toEqual([...theirs].sort(([a], [b]) => a - b));
  };
  fc.assert(
    fc.property(
      fc.array(
        fc.nat(40).map((n) => n * 8 + 2 ** 32 * (n % 2)),
        { maxLength: 200, size: 'max' },
      ),
      check,
    ),
    { seed: 3 },
  );
});
