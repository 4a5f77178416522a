// Allocation of device memory, which both threads do without a lock.
import { formatBytes, HcclError, KIB, MIB, range } from '@hccl/base';
import { Holes } from './holes.js';
import { HEAP_START, heapEnd, type SharedHeap, SLOT_AREAS } from './memory.js';

/** Sizes and addresses are counted in units of this many bytes. */
const UNIT = 64;
/** Kept for links and for the scratch memory of calls, so that those still work on a full device. */
const MARGIN_UNITS = (32 * MIB) / UNIT;

const SLOT_BYTES = 8 * KIB;

// Indexes into the frontiers: how far each thread's allocations reach from its end, now and at most so far.
const EXTENT = { host: 0, device: 1 };
const HIGH_WATER = { host: 2, device: 3 };

type Side = 'host' | 'device';

const unitsOf = (bytes: number): number => Math.max(1, Math.ceil(bytes / UNIT));

/**
 * Best-fit allocation from one end of the heap. The host grows up from the bottom and the device thread down from the
 * top, so neither waits for the other. They share only their frontiers.
 */
export class Allocator {
  usedBytes = 0;
  readonly totalBytes: number;
  private readonly frontiers: Int32Array;
  private readonly top: number;
  private readonly other: Side;
  /** Free runs below the frontier, in units from this allocator's end. */
  private readonly holes = new Holes();
  /** The addresses of the free slots. The last to be given back is still in the caches, and is lent first. */
  private readonly slots: number[];
  private extent = 0;

  constructor(
    private readonly side: Side,
    heap: SharedHeap,
  ) {
    this.frontiers = heap.frontiers;
    this.top = heapEnd(heap);
    this.totalBytes = this.top - HEAP_START;
    const { address, bytes } = SLOT_AREAS[side];
    this.slots = range(bytes / SLOT_BYTES).map((slot) => address + slot * SLOT_BYTES);
    this.other = side === 'host' ? 'device' : 'host';
  }

  /** Bytes up to the other thread's frontier, which this one cannot have. */
  get otherBytes(): number {
    return Atomics.load(this.frontiers, EXTENT[this.other]) * UNIT;
  }

  /** The memory between the two high-water marks has never been used, and so is zero. */
  get untouched(): { start: number; end: number } {
    const reach = (side: Side): number => Atomics.load(this.frontiers, HIGH_WATER[side]) * UNIT;
    return { start: HEAP_START + reach('host'), end: this.top - reach('device') };
  }

  allocate(bytes: number): number {
    const address = this.tryAllocate(bytes, this.side === 'host');
    if (address !== undefined) return address;
    const limit = `device memory is limited to ${formatBytes(this.top)} a rank`;
    const used = `${formatBytes(this.usedBytes + this.otherBytes)} is in use`;
    throw new HcclError('HCCL_E_OOM', `no room for ${formatBytes(bytes)}: ${limit}, and ${used}`, {
      diagnostic: 'EI0011',
    });
  }

  /** A quick way to memory that will soon be freed. Undefined if it is not small, or too many such are in use. */
  takeSlot(bytes: number): number | undefined {
    if (bytes > SLOT_BYTES || this.slots.length === 0) return undefined;
    this.usedBytes += SLOT_BYTES;
    return this.slots.pop();
  }

  /** Undefined if there is no room. */
  tryAllocate(bytes: number, sparesMargin: boolean): number | undefined {
    const units = unitsOf(bytes);
    const start = this.holes.takeBestFit(units) ?? this.fromFrontier(units, sparesMargin);
    if (start === undefined) return undefined;
    this.usedBytes += units * UNIT;
    return this.side === 'host' ? HEAP_START + start * UNIT : this.top - (start + units) * UNIT;
  }

  free(address: number, bytes: number): void {
    if (address >= HEAP_START) return this.freeInHeap(address, bytes);
    this.usedBytes -= SLOT_BYTES;
    this.slots.push(address);
  }

  private freeInHeap(address: number, bytes: number): void {
    const { holes } = this;
    const units = unitsOf(bytes);
    const own = this.side === 'host' ? (address - HEAP_START) / UNIT : (this.top - address) / UNIT - units;
    const start = holes.takeUpTo(own);
    const end = holes.takeFrom(own + units);
    this.usedBytes -= units * UNIT;
    if (end === this.extent) this.setExtent(start);
    else holes.add(start, end);
  }

  private fromFrontier(units: number, sparesMargin: boolean): number | undefined {
    const { frontiers, side, extent: start } = this;
    const end = start + units;
    const room = this.totalBytes / UNIT - (sparesMargin ? MARGIN_UNITS : 0);
    const fits = (): boolean => end + Atomics.load(frontiers, EXTENT[this.other]) <= room;
    if (!fits()) return undefined;
    // Claim, then look again: of two threads that race for the last room, at least one sees the other.
    this.setExtent(end);
    if (!fits()) {
      this.setExtent(start);
      return undefined;
    }
    if (end > frontiers[HIGH_WATER[side]]) Atomics.store(frontiers, HIGH_WATER[side], end);
    return start;
  }

  private setExtent(extent: number): void {
    this.extent = extent;
    Atomics.store(this.frontiers, EXTENT[this.side], extent);
  }
}
