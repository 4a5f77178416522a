import { now, range } from '@hccl/base';
import type { Processor } from '../loop/event-loop.js';

const DOUBLE_BYTES = 8;

/** A row of numbers from each rank, while the ranks tell each other. That is control traffic, and takes no emulated time. */
export class RowExchange {
  /** A row, and then when its rank was ready. */
  readonly width: number;
  /** For the exchange's plan: scratch, this rank's row, and then every row. */
  readonly regions: number[];
  private readonly table: Float64Array;

  constructor(
    private readonly processor: Processor,
    row: readonly number[],
    rank: number,
    private readonly size: number,
    readyAt: number,
  ) {
    const width = (this.width = row.length + 1);
    const address = processor.allocator.allocate(DOUBLE_BYTES * width * size);
    const rows = range(size).map((each) => address + DOUBLE_BYTES * width * each);
    this.table = new Float64Array(processor.buffer, address, width * size);
    this.table.set([...row, readyAt], rank * width);
    this.regions = [0, rows[rank], ...rows];
  }

  get rows(): Float64Array[] {
    return range(this.size).map((rank) => this.table.slice(rank * this.width, (rank + 1) * this.width - 1));
  }

  /** When the last rank was ready, if all share this one's clock. */
  get lastReadyAt(): number {
    let last = 0;
    for (let at = this.width - 1; at < this.table.length; at += this.width) last = Math.max(last, this.table[at]);
    return Math.min(last, now());
  }

  release(): void {
    this.processor.allocator.free(this.table.byteOffset, this.table.byteLength);
  }
}
