// Reads times from CSV, with the columns collective, servers, devices, bytes and timeUs in any order, and perhaps algo.
import { parse } from 'csv-parse/sync';
import { getOrInsert, messageOf, mustBe, printable, type HcclError } from '@hccl/base';
import { operationNamed, type LogReading, type Table } from './table.js';

const DELIMITERS = [',', ';', '\t'];
const NUMBER = /^\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
/** A title may stand above the header. */
const MAX_HEADER_LINE = 50;

interface Header {
  index: number;
  delimiter: string;
  columns: string[];
}

const columnName = (cell: string): string =>
  cell
    .toLowerCase()
    .replace(/[µμ]/, 'u')
    .replace(/[^a-z]/g, '');

export function findCsvHeader(lines: string[]): Header | undefined {
  for (const [index, line] of lines.slice(0, MAX_HEADER_LINE).entries()) {
    for (const delimiter of DELIMITERS) {
      const columns = line.split(delimiter).map(columnName);
      if (columns.includes('bytes') && columns.includes('timeus')) return { index, delimiter, columns };
    }
  }
  return undefined;
}

function recordsOf(
  lines: string[],
  { index, delimiter }: Header,
  { source }: LogReading,
): { record: string[]; info: { lines: number } }[] {
  try {
    const options = {
      delimiter,
      trim: true,
      info: true,
      relax_column_count: true,
      comment: '#',
      comment_no_infix: true,
    };
    const body = lines.map((line, i) => (i > index ? line : '')).join('\n');
    return parse(body, { ...options, skip_empty_lines: true, skip_records_with_empty_values: true }) as never;
  } catch (error) {
    throw source.refuse(printable(messageOf(error)));
  }
}

export function readCsvLog(lines: string[], header: Header, reading: LogReading): Table[] {
  const { columns, delimiter } = header;
  const { source, note } = reading;
  const tables = new Map<string, Table>();
  const twice = columns.find((name, i) => name !== '' && columns.indexOf(name) < i);
  if (twice) throw source.refuse(`line ${header.index + 1}: the column ${twice} is there twice`);
  if (columns.includes('servers') !== columns.includes('devices'))
    throw source.refuse(`line ${header.index + 1}: the columns servers and devices must be given together`);

  for (const { record, info } of recordsOf(lines, header, reading)) {
    const refuse = (problem: string): HcclError => source.refuse(`line ${info.lines}: ${problem}`);
    const cell = (name: string): string | undefined => record[columns.indexOf(name)] || undefined;
    const whole = (name: string): number => {
      const text = cell(name) ?? '';
      if (NUMBER.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
      throw refuse(mustBe(name, text, 'a plain whole number'));
    };
    const time = (given: string = ''): number => {
      // Where cells are not parted by commas, a comma is a decimal one. In a size it could also group thousands.
      const text = delimiter === ',' ? given : given.replace(',', '.');
      if (NUMBER.test(text) && Number(text) > 0) return Number(text);
      throw refuse(mustBe('timeUs', given, 'a plain number above 0'));
    };
    if (record.map(columnName).join() === columns.join()) continue;
    const lastColumn = columns.findLastIndex(Boolean);
    if (info.lines === lines.length && !record[lastColumn]) {
      note(`it is cut off in line ${info.lines}, which is left out`);
      continue;
    }
    if (record.slice(lastColumn + 1).some(Boolean))
      throw refuse(`it has ${record.length} cells, and the header has ${lastColumn + 1}`);
    const shape = columns.includes('servers') ? `${whole('servers')}x${whole('devices')}` : cell('shape');
    const labels = { collective: cell('collective'), shape, algo: cell('algo') ?? cell('algorithm') };
    const key = JSON.stringify({ ...labels, collective: operationNamed(labels.collective ?? '') ?? labels.collective });
    const table = getOrInsert(tables, key, (): Table => ({ ...labels, vendor: undefined, rows: [] }));
    table.rows.push({ bytes: whole('bytes'), timeUs: time(cell('timeus')), dtype: cell('dtype') });
  }
  return [...tables.values()];
}
