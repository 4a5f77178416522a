// Where the commands' results go: columns and JSON on stdout, progress on stderr, and files.
import { closeSync, existsSync, fstatSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { badArgument, isSystemError, messageOf, printable, systemCode, type HcclError } from '@hccl/base';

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

/** A file could not be written. The input was good, so the exit status is that of a failure. */
export class WriteError extends Error {}

const existsError = (file: string): HcclError => badArgument(`${printable(file)} exists already, and is left as it is`);

/** For a command that would otherwise find out only after its work. */
export function refuseExisting(file: string): void {
  if (existsSync(file)) throw existsError(file);
}

/** Writes a file piece by piece, so that it may be longer than a string can be. It leaves no half of one behind. */
export function writeOutput(file: string, pieces: Iterable<string>, flag: 'w' | 'wx' = 'w'): void {
  let fd: number | undefined;
  try {
    fd = openSync(file, flag);
    for (const piece of pieces) writeFileSync(fd, piece);
  } catch (error) {
    if (!isSystemError(error)) throw error;
    if (systemCode(error) === 'EEXIST') throw existsError(file);
    if (fd !== undefined && fstatSync(fd).isFile()) rmSync(file, { force: true });
    throw new WriteError(printable(`${file} cannot be written: ${messageOf(error)}`));
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** To stdout, or to a file that does not exist yet: one that does may have been edited. */
export function writeDocument(file: string | undefined, text: string): void {
  if (file === undefined) process.stdout.write(text);
  else writeOutput(file, [text], 'wx');
}

export const percentOf = (part: number, whole: number): string =>
  `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;

export function changeOf(time: number, before: number): string {
  const percent = before > 0 ? 100 * (time / before - 1) : 0;
  return `${percent >= 0 ? '+' : ''}${percent.toFixed(1)}%`;
}
