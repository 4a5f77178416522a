// Reads times from CSV, with the columns collective, servers, devices, bytes and timeUs in any order, and perhaps algo.
import { groupBy, mustBe, type HcclError } from '@hccl/base';
import { decimalMarkOf, numberIn, sizeReader } from './csv-numbers.js';
import { findCsvHeader, recordsOf, type CsvHeader } from './csv-records.js';
import { operationNamed, type LogReading, type Table } from './table.js';

export const findOurHeader = (lines: string[]): CsvHeader | undefined => findCsvHeader(lines, ['bytes', 'timeus']);

export function readCsvLog(lines: string[], header: CsvHeader, reading: LogReading): Table[] {
  const { columns, delimiter } = header;
  const refuse = (line: number, problem: string): HcclError => reading.source.refuse(`line ${line}: ${problem}`);
  const twice = columns.find((name, i) => name !== '' && columns.indexOf(name) < i);
  if (twice) throw refuse(header.index + 1, `the column ${twice} is there twice`);
  if (columns.includes('servers') !== columns.includes('devices'))
    throw refuse(header.index + 1, 'the columns servers and devices must be given together');

  const records = recordsOf(lines, header, reading);
  const sizeIn = sizeReader(records.map(({ cells }) => cells[columns.indexOf('bytes')] ?? ''));
  const width = columns.findLastIndex(Boolean) + 1;
  const entries = records.map(({ cells, line }) => {
    const cell = (name: string): string | undefined => cells[columns.indexOf(name)] || undefined;
    const whole = (name: string, read = (text: string): number => Number(text.replace(',', '.') || NaN)): number => {
      const value = read(cell(name) ?? '');
      if (Number.isSafeInteger(value) && value >= 0) return value;
      throw refuse(line, mustBe(name, cell(name) ?? '', 'a plain whole number'));
    };
    if (cells.slice(width).some(Boolean))
      throw refuse(line, `it has ${cells.length} cells, and the header has ${width}`);
    const shape = columns.includes('servers') ? `${whole('servers')}x${whole('devices')}` : cell('shape');
    const labels = { collective: cell('collective'), shape, algo: cell('algo') ?? cell('algorithm') };
    const table = [operationNamed(labels.collective ?? '') ?? labels.collective, shape, labels.algo].join('\n');
    return { labels, table, line, bytes: whole('bytes', sizeIn), text: cell('timeus') ?? '', dtype: cell('dtype') };
  });

  const mark = decimalMarkOf(entries, delimiter, reading);
  return groupBy(entries, ({ table }) => table).map((some) => ({
    ...some[0].labels,
    vendor: undefined,
    rows: some.map(({ line, bytes, text, dtype }) => {
      const timeUs = numberIn(text, mark);
      if (timeUs > 0) return { bytes, timeUs, dtype };
      throw refuse(
        line,
        mustBe('timeUs', text, `a number above 0, with ${mark === '.' ? 'a point' : 'a comma'} before any decimals`),
      );
    }),
  }));
}
