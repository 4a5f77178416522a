import { firstIndex, formatBytes, HcclError } from '@hccl/base';
import { HEAP_START } from './memory.js';

const UNIT = 64;
/** Kept for links and for the scratch memory of calls, so that those still work on a full device. */
const MARGIN = (32 * 2 ** 20) / UNIT;

const EXTENT = { host: 0, device: 1 };
const HIGH_WATER = { host: 2, device: 3 };

export const createFrontiers = (): Int32Array => new Int32Array(new SharedArrayBuffer(16));

/**
 * First-fit allocation from one end of device memory. The host grows up from the bottom and the device thread down
 * from the top, so neither waits for the other; they share only their frontiers.
 */
export class Allocator {
  usedBytes = 0;
  readonly totalBytes: number;
  /** Free runs below the frontier, in units from this allocator's end. */
  private readonly holes: { start: number; end: number }[] = [];
  private extent = 0;
  private readonly other: 'host' | 'device';

  constructor(
    private readonly side: 'host' | 'device',
    private readonly frontiers: Int32Array,
    private readonly top: number,
  ) {
    this.totalBytes = top - HEAP_START;
    this.other = side === 'host' ? 'device' : 'host';
  }

  /** Bytes up to the other thread's frontier, which this one cannot have. */
  get otherBytes(): number {
    return Atomics.load(this.frontiers, EXTENT[this.other]) * UNIT;
  }

  /** Memory from here up to the device's high-water mark has never been used, and so is zero. */
  get untouched(): { start: number; end: number } {
    const [host, device] = [HIGH_WATER.host, HIGH_WATER.device].map((at) => Atomics.load(this.frontiers, at) * UNIT);
    return { start: HEAP_START + host, end: this.top - device };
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

  /** Undefined if there is no room. */
  tryAllocate(bytes: number, sparesMargin: boolean): number | undefined {
    const units = unitsOf(bytes);
    const start = this.fromHole(units) ?? this.fromFrontier(units, sparesMargin);
    if (start === undefined) return undefined;
    this.usedBytes += units * UNIT;
    return this.side === 'host' ? HEAP_START + start * UNIT : this.top - (start + units) * UNIT;
  }

  free(address: number, bytes: number): void {
    const { holes } = this;
    const units = unitsOf(bytes);
    let start = this.side === 'host' ? (address - HEAP_START) / UNIT : (this.top - address) / UNIT - units;
    let end = start + units;
    let at = firstIndex(holes, (hole) => hole.start > start);
    this.usedBytes -= units * UNIT;
    if (at < holes.length && holes[at].start === end) end = holes.splice(at, 1)[0].end;
    if (at > 0 && holes[at - 1].end === start) start = holes.splice(--at, 1)[0].start;
    if (end === this.extent) Atomics.store(this.frontiers, EXTENT[this.side], (this.extent = start));
    else holes.splice(at, 0, { start, end });
  }

  private fromHole(units: number): number | undefined {
    const at = this.holes.findIndex((hole) => hole.end - hole.start >= units);
    if (at < 0) return undefined;
    const hole = this.holes[at];
    hole.start += units;
    if (hole.start === hole.end) this.holes.splice(at, 1);
    return hole.start - units;
  }

  private fromFrontier(units: number, sparesMargin: boolean): number | undefined {
    const { frontiers, side } = this;
    const room = this.totalBytes / UNIT - (sparesMargin ? MARGIN : 0);
    const extent = this.extent + units;
    if (extent + Atomics.load(frontiers, EXTENT[this.other]) > room) return undefined;
    // Claim, then look again: of two threads that race for the last room, at least one sees the other.
    Atomics.store(frontiers, EXTENT[side], extent);
    if (extent + Atomics.load(frontiers, EXTENT[this.other]) > room) {
      Atomics.store(frontiers, EXTENT[side], this.extent);
      return undefined;
    }
    if (extent > frontiers[HIGH_WATER[side]]) Atomics.store(frontiers, HIGH_WATER[side], extent);
    this.extent = extent;
    return extent - units;
  }
}

const unitsOf = (bytes: number): number => Math.max(1, Math.ceil(bytes / UNIT));
