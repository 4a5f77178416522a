// Reads one of the profiler's CSV files as a stream.
import { pipeline } from 'node:stream/promises';
import { parse } from 'csv-parse';
import type { Source } from '@hccl/files';
import { HcclError, messageOf, MIB, printable, show } from '@hccl/base';
import { textOfFile } from '../file-text.js';

/** A spreadsheet saves a time stamp as 1.76E+15, which has lost the digits that matter. */
const TIME = /^\d+(\.\d*)?(e-\d+)?$/;

/** `onRow` gets the times in the `columns`, and the whole row. Gives the number of rows. */
export async function readCsv(
  source: Source,
  path: string,
  columns: string[],
  onRow: (times: number[], row: Record<string, string | undefined>) => void,
): Promise<number> {
  function checkHeader(names: string[]): string[] {
    const missing = columns.find((column) => !names.includes(column));
    if (missing) throw source.refuse(`its first line has no column ${show(missing)}, between commas`);
    return names;
  }
  let rows = 0;
  const parser = parse<Record<string, string>>({
    columns: checkHeader,
    trim: true,
    skip_empty_lines: true,
    skip_records_with_empty_values: true,
    max_record_size: MIB,
    on_record: (row, { lines }) => {
      const odd = columns.find((column) => !TIME.test(row[column].trim()));
      if (odd)
        throw source.refuse(`line ${lines}: ${odd} is ${show(row[odd])}, and not a time as the profiler writes it`);
      onRow(
        columns.map((column) => Number(row[column])),
        row,
      );
      rows++;
      return null;
    },
  });
  try {
    await pipeline(textOfFile(source, path), parser.resume());
  } catch (error) {
    throw error instanceof HcclError ? error : source.refuse(`not valid CSV: ${printable(messageOf(error))}`);
  }
  return rows;
}
