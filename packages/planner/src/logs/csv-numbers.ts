// Reads numbers as spreadsheets write them. `1,279` may have a decimal comma or one for thousands, so its column decides.
import { groupBy, show } from '@hccl/base';
import type { LogReading } from './table.js';

export type DecimalMark = '.' | ',';

const NUMBERS = {
  '.': /^\+?(?:[1-9]\d{0,2}(?:[,\s'’]\d{3})+(?:\.\d*)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)$/i,
  ',': /^\+?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+(?:,\d*)?|(?:\d+,?\d*|,\d+)(?:e[-+]?\d+)?)$/i,
};
/** Well above any device's links. */
const MAX_BYTES_PER_US = 5e6;
/** No call is this many times faster than a smaller one. */
const MAX_FALL = 10;

/** NaN for a text that is no number with this mark. */
export const numberIn = (text: string, mark: DecimalMark): number =>
  NUMBERS[mark].test(text) ? Number(text.replace(mark === '.' ? /[,\s'’]/g : /[.\s'’]/g, '').replace(',', '.')) : NaN;

/** A size is whole, so a mark in it groups thousands, unless all sizes were printed with three decimals. */
export function sizeReader(column: string[]): (text: string) => number {
  const hasDecimals = column.every((text) => /^\d+[.,]000$/.test(text));
  return (text) => {
    const readings = [numberIn(text, '.'), numberIn(text, ',')].filter(Number.isSafeInteger);
    return readings.length === 0 ? NaN : (hasDecimals ? Math.min : Math.max)(...readings);
  };
}

export interface TimeCell {
  text: string;
  line: number;
  bytes: number;
  /** Equal for the cells of one table. */
  table: string;
}

function isPossible(cells: TimeCell[], mark: DecimalMark): boolean {
  return groupBy(cells, ({ table }) => table).every((rows) => {
    let longestPlainUs = 0;
    return rows
      .toSorted((a, b) => a.bytes - b.bytes)
      .every(({ text, bytes }) => {
        const timeUs = numberIn(text, mark);
        if (/^\d+$/.test(text)) longestPlainUs = Math.max(longestPlainUs, timeUs);
        return !text.includes(mark) || (bytes / timeUs <= MAX_BYTES_PER_US && timeUs * MAX_FALL >= longestPlainUs);
      });
  });
}

/** The decimal mark of a column of times. */
export function decimalMarkOf(cells: TimeCell[], delimiter: string, { source, note }: LogReading): DecimalMark {
  const [byPoint, byComma] = (['.', ','] as const).map(
    (mark) => cells.filter(({ text }) => numberIn(text, mark) > 0).length,
  );
  if (byPoint !== byComma) return byPoint > byComma ? '.' : ',';
  const doubtful = cells.find(({ text }) => Math.abs(numberIn(text, '.') - numberIn(text, ',')) > 0);
  if (!doubtful) return '.';
  const { text, line } = doubtful;
  const [seen, other]: DecimalMark[] = text.includes('.') ? ['.', ','] : [',', '.'];
  if (!isPossible(cells, seen)) {
    note(`line ${line}: ${show(text)} is read as ${numberIn(text, other)} us, as the times would else be too short`);
    return other;
  }
  // Spreadsheets part cells by semicolons where the comma is the decimal mark.
  if (seen === '.' || delimiter === ';') return seen;
  const readings = `${numberIn(text, ',')} or ${numberIn(text, '.')}`;
  throw source.refuse(
    `line ${line}: timeUs is ${show(text)}, which may be ${readings}; write the times without commas`,
  );
}
