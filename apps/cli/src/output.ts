import { writeFileSync } from 'node:fs';
import { badArgument, systemCode } from '@hccl/cluster';

/** Rows of cells as aligned lines. Columns listed in `left` are text, and the rest are numbers. */
export function alignColumns(rows: readonly (readonly string[])[], left: readonly number[] = [0]): string[] {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  return rows.map((row) =>
    row
      .map((cell, i) => (left.includes(i) ? cell.padEnd(widths[i]) : cell.padStart(widths[i])))
      .join('  ')
      .trimEnd(),
  );
}

export const printJson = (document: unknown): void => console.log(JSON.stringify(document, null, 2));

/** One line on stderr that is rewritten in place, on a terminal only. Empty text clears it. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r${text.slice(0, (process.stderr.columns || 80) - 1)}\u001b[K`);
}

/** To stdout, or to a file that does not exist yet: one that does may have been edited. */
export function writeDocument(file: string | undefined, text: string): void {
  try {
    if (file === undefined) process.stdout.write(text);
    else writeFileSync(file, text, { flag: 'wx' });
  } catch (error) {
    throw systemCode(error) === 'EEXIST' ? badArgument(`${file} exists already, and is left as it is`) : error;
  }
}
