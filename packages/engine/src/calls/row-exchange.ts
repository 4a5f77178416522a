// The memory in which ranks gather a row of numbers from each other. Each row ends with the time that its rank was ready.
import { largest, range } from '@hccl/base';
import type { DeviceComm } from '../comms/device-comm.js';
import type { ThreadMemory } from '../loop/thread-memory.js';

const DOUBLE_BYTES = Float64Array.BYTES_PER_ELEMENT;

export class RowExchange {
  /** The length of a row, with its time. */
  readonly width: number;
  /** For the exchange's plan: scratch memory, this rank's row, and then every row. */
  readonly regions: number[];
  private readonly table: Float64Array;

  constructor(
    private readonly memory: ThreadMemory,
    { rank, members }: DeviceComm,
    row: readonly number[],
    readyAt: number,
  ) {
    const width = row.length + 1;
    const address = memory.allocate(DOUBLE_BYTES * width * members.length);
    const rows = members.map((_, each) => address + DOUBLE_BYTES * width * each);
    this.width = width;
    this.regions = [0, rows[rank], ...rows];
    this.table = new Float64Array(memory.buffer, address, width * members.length);
    this.table.set([...row, readyAt], rank * width);
  }

  /** A copy of every rank's row, and when the last rank was ready, on its own clock. */
  read(): { rows: Float64Array[]; lastReadyAt: number } {
    const { table, width } = this;
    const starts = range(table.length / width).map((rank) => rank * width);
    return {
      rows: starts.map((start) => table.slice(start, start + width - 1)),
      lastReadyAt: largest(starts.map((start) => table[start + width - 1])),
    };
  }

  release(): void {
    this.memory.free(this.table.byteOffset, this.table.byteLength);
  }
}
