// Cuts a rank's output into lines.
import type { Readable } from 'node:stream';
import { REPORT_MARK } from '@hccl/settings';

/** A line without an end is passed on at this length, so that a rank cannot fill the launcher's memory. */
const MAX_LINE = 16 * 2 ** 20;

/**
 * Passes text on by whole lines. The exception is a line that rewrites itself with `\r`, such as a progress bar, which
 * goes in pieces as it comes. `ends` is false for all of those but the last.
 */
export function readLines(stream: Readable, onText: (text: string, ends: boolean) => void): void {
  let held = '';
  let rewrites = false;
  stream.setEncoding('utf8').on('data', (text: string) => {
    const pieces = text.split('\n');
    const last = pieces.pop()!;
    for (const piece of pieces) {
      onText(held + piece, true);
      held = '';
      rewrites = false;
    }
    held += last;
    rewrites ||= last.includes('\r');
    const isDue = rewrites && held !== '' && !held.includes(REPORT_MARK[0]);
    if (!isDue && held.length < MAX_LINE) return;
    onText(held, false);
    held = '';
    rewrites = true;
  });
  stream.on('close', () => (held !== '' || rewrites) && onText(held, true));
}
