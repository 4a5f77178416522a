// Prints a benchmark's rows as they come. Where rank 0 is on another machine, there are none.
import type { BenchEvent, Row } from '@hccl/bench';
import { showProgress } from '../output.js';
import { printNote } from '../tagged-output.js';
import type { Format, Setup } from './formats.js';

function print(lines: string[] = []): void {
  showProgress('');
  if (lines.length > 0) console.log(lines.join('\n'));
}

export class Printer {
  readonly rows: Row[] = [];

  constructor(
    private readonly setup: Setup,
    private readonly format: Format,
  ) {}

  onEvent(event: BenchEvent): void {
    if (event.type === 'progress') return showProgress(event.text);
    if (event.type === 'ranks') return void (this.setup.pids = event.pids);
    print(this.format.size?.(this.setup, event.rows, this.rows.length === 0));
    this.rows.push(...event.rows);
  }

  end(): void {
    if (this.rows.length === 0) return;
    print(this.format.end?.(this.setup, this.rows));
    this.format.warnings?.(this.rows).forEach(printNote);
  }
}
