// Shows the ranks' output with each rank's number in front of its lines.
import type { Listener } from '@hccl/model';
import { showProgress } from './output.js';

type Name = 'stdout' | 'stderr';

/** The line that has been begun and not ended. Both streams usually share a terminal, so there is one for the two. */
let open: { rank: number; stream: Name; returned: boolean } | undefined;

/** Ends a rank's unfinished line, so that what follows begins one of its own. */
export function endOpenLine(): void {
  if (open) process[open.stream].write('\n');
  open = undefined;
}

export function printTagged(rank: number, stream: Name, text: string, ends: boolean): void {
  if (open?.rank !== rank || open.stream !== stream) {
    endOpenLine();
    showProgress('');
  }
  const tag = `[${rank}] `;
  // A carriage return goes back over the tag, so the text after it needs a new one.
  const tagged = text.replace(/\r(?=[^\r])/g, `\r${tag}`);
  const isAtStart = !open || (open.returned && text !== '');
  process[stream].write(`${isAtStart && !/^\r+[^\r]/.test(text) ? tag : ''}${tagged}${ends ? '\n' : ''}`);
  open = ends ? undefined : { rank, stream, returned: text.endsWith('\r') };
}

/** The launcher's own words. */
export function printNote(text: string): void {
  endOpenLine();
  showProgress('');
  console.error(`hccl: ${text}`);
}

export const ON_STDERR: Listener = { note: printNote, progress: showProgress };
