// Finds the header of a CSV file, and the records under it.
import { parse } from 'csv-parse/sync';
import { messageOf, printable } from '@hccl/base';
import type { LogReading } from './table.js';

const DELIMITERS = [',', ';', '\t'];
/** A title may stand above the header. */
const MAX_HEADER_LINE = 50;

export interface CsvHeader {
  index: number;
  delimiter: string;
  /** In lower case, and only their letters. */
  columns: string[];
}

export interface CsvRecord {
  cells: string[];
  line: number;
}

const columnName = (cell: string): string =>
  cell
    .toLowerCase()
    .replace(/[µμ]/, 'u')
    .replace(/[^a-z]/g, '');

export function findCsvHeader(lines: string[], needed: string[]): CsvHeader | undefined {
  for (const [index, line] of lines.slice(0, MAX_HEADER_LINE).entries()) {
    for (const delimiter of DELIMITERS) {
      const columns = line.split(delimiter).map(columnName);
      if (needed.every((name) => columns.includes(name))) return { index, delimiter, columns };
    }
  }
  return undefined;
}

function parseBody(lines: string[], { index, delimiter }: CsvHeader, { source }: LogReading): CsvRecord[] {
  try {
    return parse(lines.map((line, i) => (i > index ? line : '')).join('\n'), {
      delimiter,
      trim: true,
      relax_column_count: true,
      comment: '#',
      comment_no_infix: true,
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
      on_record: (cells, { lines: line }) => ({ cells, line }) as never,
    }) as never;
  } catch (error) {
    throw source.refuse(printable(messageOf(error)));
  }
}

/** Leaves out the header where it is repeated, and a last record that is cut off. */
export function recordsOf(lines: string[], header: CsvHeader, reading: LogReading): CsvRecord[] {
  const { columns } = header;
  return parseBody(lines, header, reading).filter(({ cells, line }) => {
    const isCutOff = line === lines.length && !cells[columns.findLastIndex(Boolean)];
    if (isCutOff) reading.note(`it is cut off in line ${line}, which is left out`);
    return !isCutOff && cells.some((cell, i) => columnName(cell) !== columns[i]);
  });
}
