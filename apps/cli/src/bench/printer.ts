// Prints a benchmark's rows as they come, and writes its report at the end.
import type { BenchEvent, BenchJob, Row } from '@hccl/bench';
import { shapeOf } from '@hccl/cluster';
import type { Fabric } from '@hccl/fabric';
import { type OutputFile } from '../output-files.js';
import { showProgress } from '../output.js';
import { writeBenchReport } from '../report/bench-report.js';
import type { Seating } from '../report/cluster-view.js';
import { FORMATS, hostBoundWarnings, type Setup } from './formats.js';

/** Turns rank 0's events into output. Where rank 0 is on another machine, it prints nothing. */
export class Printer {
  readonly rows: Row[] = [];
  private readonly setup: Setup;

  constructor(
    job: BenchJob,
    private readonly table: Seating,
    private readonly fabric: Fabric,
    private readonly format: keyof typeof FORMATS,
    private readonly reportFile: OutputFile | undefined,
  ) {
    this.setup = {
      job,
      shape: shapeOf(table.topology),
      ranks: table.topology.length,
      fabric: fabric.name,
      processes: [],
    };
  }

  onEvent(event: BenchEvent): void {
    if (event.type === 'progress') return showProgress(event.text);
    if (event.type === 'ranks') {
      const { topology } = this.table;
      // Servers may be emulated on one machine, and a table's names may hold anything, so each goes by its number.
      this.setup.processes = topology.map(({ server, device }, rank) => ({
        pid: event.pids[rank],
        host: `server-${server}`,
        device,
      }));
      return;
    }
    this.print(FORMATS[this.format].size?.(this.setup, event.rows, this.rows.length === 0));
    this.rows.push(...event.rows);
  }

  /** Also after a failure, so that what was measured is not lost. */
  async end(): Promise<void> {
    const { rows, format, reportFile } = this;
    if (rows.length === 0) return;
    this.print(FORMATS[format].end?.(this.setup, rows));
    if (format === 'hccl_test' || format === 'nccl-tests')
      for (const warning of hostBoundWarnings(rows)) console.error(warning);
    if (reportFile) await writeBenchReport(reportFile, this.setup.job.collective, this.table, this.fabric, rows);
  }

  private print(lines: string[] = []): void {
    showProgress('');
    if (lines.length > 0) console.log(lines.join('\n'));
  }
}
