// The sections and rows of AICB's CSV.
import { parse } from 'csv-parse/sync';
import { linesOf, type Source } from '@hccl/files';
import { messageOf, printable } from '@hccl/base';
import { callNamed, type CollectiveOp } from '../workload-schema.js';
import { numberIn } from './megatron.js';

const NEEDED_COLUMNS = ['comm_type', 'comm_group', 'msg_size'];

export interface Row {
  place: string;
  type: string;
  group: string;
  cell(column: string): string;
  /** Refuses a cell that holds no number. */
  number(column: string): number;
  /** The same, but the cell may also be Python's None, be empty, or have no column. */
  numberIfAny(column: string): number | undefined;
}

export interface Section {
  /** As the line before its header gives them. */
  rankCount: number | undefined;
  rows: Row[];
}

export const callOfRow = ({ type }: Row): CollectiveOp['collective'] | undefined =>
  callNamed(type.replace(/(_into)?_tensor$/, ''));

export const isTransfer = ({ type }: Row): boolean => type === 'isend' || type === 'irecv';

function recordsOf(source: Source, text: string): { record: string[]; info: { lines: number } }[] {
  // AICB's first release did not quote the commas in the shapes of a computation.
  const lines = linesOf(source, text).map((line) => line.replace(/\(\([\d, ()]{0,200}\)/, 'shapes'));
  try {
    const options = {
      delimiter: [',', ';', '\t'],
      relax_column_count: true,
      skip_records_with_empty_values: true,
      trim: true,
      bom: true,
      info: true,
    };
    return parse(lines.join('\n'), options) as unknown as ReturnType<typeof recordsOf>;
  } catch (error) {
    throw source.refuse(printable(messageOf(error)));
  }
}

function rowOf(source: Source, header: string[], record: string[], place: string): Row {
  if (record.length < header.length)
    throw source.refuse(`${place} has ${record.length} of the ${header.length} columns. Was the file cut off?`);
  if (record.slice(header.length).some(Boolean))
    throw source.refuse(`${place} has ${record.length} columns, but the header has ${header.length}`);
  const cell = (column: string): string => record[header.indexOf(column)] ?? '';
  const number = (column: string): number => numberIn(source, place, column, cell(column));
  return {
    place,
    type: cell('comm_type').replace('CommType.', ''),
    group: cell('comm_group').replace(/^CommGroup\.|_group$|_nodes$/g, ''),
    cell,
    number,
    numberIfAny: (column) => (['', 'None'].includes(cell(column)) ? undefined : number(column)),
  };
}

export function sectionsOf(source: Source, text: string): Section[] {
  const sections: Section[] = [];
  let rankCount: number | undefined;
  let header: string[] = [];
  for (const { record, info } of recordsOf(source, text)) {
    const place = `line ${info.lines}`;
    if (record[0].startsWith('[')) {
      const ranks = [...record.join().matchAll(/rank(\d+)/g)].map(([, rank]) => Number(rank));
      rankCount = record[0].includes('~') ? ranks[1] - ranks[0] + 1 : ranks.length;
      if (!(rankCount >= 1)) throw source.refuse(`${place} must name ranks, as in [rank0 ~ rank127]`);
    } else if (record.some((cell) => cell.toLowerCase() === 'comm_type')) {
      header = record.map((cell) => cell.toLowerCase());
      const missing = NEEDED_COLUMNS.find((column) => !header.includes(column));
      if (missing) throw source.refuse(`${place} has no column ${missing}`);
      sections.push({ rankCount, rows: [] });
    } else if (sections.length > 0) sections.at(-1)!.rows.push(rowOf(source, header, record, place));
    else if (record.join().includes('CommType.')) throw source.refuse(`${place} comes before the header`);
  }
  return sections;
}
