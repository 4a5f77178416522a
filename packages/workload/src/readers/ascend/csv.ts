// Reads one of the profiler's CSV files as a stream.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { parse } from 'csv-parse';
import type { Source } from '@hccl/files';
import { HcclError, messageOf, MIB, printable, show } from '@hccl/base';
import { textOfFile } from '../file-text.js';

export interface CsvRow {
  /** Empty if there is no such column. */
  text(column: string): string;
  microseconds(column: string): number;
}

export async function readCsv(source: Source, path: string, onRow: (row: CsvRow) => void): Promise<void> {
  const parser = parse({ columns: true, info: true, trim: true, skip_empty_lines: true, max_record_size: MIB });
  async function take(rows: AsyncIterable<{ record: Record<string, string>; info: { lines: number } }>): Promise<void> {
    for await (const { record, info } of rows) {
      const text = (column: string): string => record[column]?.trim() ?? '';
      const microseconds = (column: string): number => {
        if (record[column] === undefined) throw source.refuse(`it has no column ${show(column)}`);
        if (/^\d+(\.\d*)?(e-\d+)?$/.test(text(column))) return Number(text(column));
        throw source.refuse(
          `line ${info.lines}: ${column} is ${show(text(column))}, and not a time as the profiler writes it`,
        );
      };
      onRow({ text, microseconds });
    }
  }
  try {
    await pipeline(Readable.from(textOfFile(source, path)), parser, take);
  } catch (error) {
    throw error instanceof HcclError ? error : source.refuse(`not valid CSV: ${printable(messageOf(error))}`);
  }
}
