import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Allocator } from './allocator.js';
import { createHeap, HEAP_START, INBOX } from './memory.js';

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

test('the slots of the two threads overlap nothing, run out, and come back', () => {
  const heap = createHeap(64);
  const allocators = ['host', 'device'].map((side) => new Allocator(side, heap));
  const takeAll = (allocator) => {
    const slots = [];
    for (let slot; (slot = allocator.takeSlot(8192)) !== undefined;) slots.push(slot);
    return slots;
  };
  expect(allocators[0].takeSlot(8193)).toBeUndefined();
  const taken = allocators.map(takeAll);
  const bounds = [INBOX.address + INBOX.bytes - 8192, ...taken.flat().sort((a, b) => a - b), HEAP_START];
  expect(bounds.slice(1).every((address, i) => address - bounds[i] >= 8192)).toBe(true);
  for (const slot of taken[0]) allocators[0].free(slot, 8192);
  expect(allocators[0].usedBytes).toBe(0);
  expect(takeAll(allocators[0])).toHaveLength(32);
});
