import { ascending, now, range } from '@hccl/cluster';
import type { Processor } from '@hccl/device';
import type { FatalError } from '../health/fault.js';
import type { CallSpec } from '../spec.js';

/**
 * The counts of an allToAllV, while the ranks tell each other: a row for each, of what it sends, what it expects,
 * and when it was ready.
 */
export class PairCounts {
  /** For the exchange's plan: scratch, this rank's row, and then every row. */
  readonly regions: number[];
  /** When the last rank was ready, if all share this one's clock. Set by `read`. */
  lastReadyAt = 0;
  private readonly table: Float64Array;

  constructor(
    private readonly processor: Processor,
    spec: CallSpec,
    rank: number,
    private readonly members: readonly number[],
    readyAt: number,
  ) {
    const width = 2 * members.length + 1;
    const address = processor.allocator.allocate(8 * width * members.length);
    const rows = members.map((_, row) => address + 8 * width * row);
    this.table = new Float64Array(processor.buffer, address, width * members.length);
    this.table.set([...spec.send.counts, ...spec.recv.counts, readyAt], rank * width);
    this.regions = [0, rows[rank], ...rows];
  }

  /** The count of each pair, sender by sender; or the first pair whose two ends differ. */
  read(title: string): number[] | FatalError {
    const { table, members } = this;
    const size = members.length;
    const width = 2 * size + 1;
    const counts: number[] = [];
    const time = now();
    for (const from of range(size)) {
      this.lastReadyAt = Math.max(this.lastReadyAt, Math.min(time, table[width * from + 2 * size]));
      for (let to = 0; to < size; to++) {
        const [sent, expected] = [table[width * from + to], table[width * to + size + from]];
        counts.push(sent);
        if (sent === expected) continue;
        const message = `ranks disagree on ${title}: rank ${members[from]} sends ${sent} elements to rank ${members[to]}, which expects ${expected}`;
        return {
          code: 'HCCL_E_PARA',
          diagnostic: 'EI0005',
          message,
          ranks: ascending(new Set([members[from], members[to]])),
        };
      }
    }
    return counts;
  }

  release(): void {
    this.processor.allocator.free(this.table.byteOffset, this.table.byteLength);
  }
}
