import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Allocator } from './allocator.js';
import { createHeap } from './memory.js';

test('the two ends of device memory never hand out the same bytes, and give all of them back', () => {
  const check = (moves) => {
    const heap = createHeap(1024);
    const ends = ['host', 'device'].map((side) => new Allocator(side, heap));
    const live = [];
    for (const [side, bytes, frees] of moves) {
      if (frees && live.length > 0) {
        const [block] = live.splice(bytes % live.length, 1);
        ends[block.side].free(block.address, block.bytes);
        continue;
      }
      try {
        const address = ends[side].allocate(bytes);
        expect(live.some((block) => address < block.address + block.bytes && block.address < address + bytes)).toBe(
          false,
        );
        live.push({ side, address, bytes });
      } catch (error) {
        expect(error.code).toBe('HCCL_E_OOM');
      }
    }
    for (const { side, address, bytes } of live) ends[side].free(address, bytes);
    expect(ends.map((end) => end.usedBytes + end.otherBytes)).toEqual([0, 0]);
  };
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(1), fc.nat(9e6), fc.boolean()), { maxLength: 80, size: 'max' }), check),
    { seed: 5 },
  );
});
