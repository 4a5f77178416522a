// Prints a benchmark's rows as they come, and writes its report at the end.
import type { BenchEvent, BenchJob, Row } from '@hccl/bench';
import { shapeOf } from '@hccl/cluster';
import type { Fabric } from '@hccl/fabric';
import { callNameOf, evidenceFor } from '@hccl/planner';
import { showProgress } from '../output.js';
import { writeReport, type Seating } from '../report/write.js';
import { FORMATS, hostBoundWarnings, type Setup } from './formats.js';

const EMULATED = 'Measured times are those of real ranks on emulated links, and so are only as true as the fabric.';
const UNPACED = 'These times are those of unthrottled sockets on this machine, and say nothing about a cluster.';

/** Turns rank 0's events into output. Where rank 0 is on another machine, it prints nothing. */
export class Printer {
  readonly rows: Row[] = [];
  private readonly setup: Setup;

  constructor(
    job: BenchJob,
    private readonly table: Seating,
    private readonly fabric: Fabric,
    private readonly format: keyof typeof FORMATS,
    private readonly reportFile: string | undefined,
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
  end(): void {
    const { rows, format, reportFile } = this;
    if (rows.length === 0) return;
    this.print(FORMATS[format].end?.(this.setup, rows));
    if (format === 'hccl_test' || format === 'nccl-tests')
      for (const warning of hostBoundWarnings(rows)) console.error(warning);
    if (reportFile === undefined) return;
    const nameOf = (row: Row): string => (row.requested === 'auto' ? 'auto' : row.algorithm);
    const { collective } = this.setup.job;
    const basisAt = ({ bytes }: Row): string =>
      evidenceFor(this.fabric, callNameOf(collective), this.table.topology, bytes).basis;
    writeReport(reportFile, collective, this.table, this.fabric, {
      basis: this.fabric.paced ? [EMULATED, ...new Set([rows[0], rows.at(-1)!].map(basisAt))] : [UNPACED],
      points: rows.map((row) => ({
        algorithm: nameOf(row),
        bytes: row.bytes,
        timeUs: row.timeUs,
        predictedUs: row.predictedUs,
        hostBound: row.hostBound,
        winner: row.winner,
      })),
      links: rows
        .flatMap((row) => (row.linkBytes ? [{ algorithm: nameOf(row), bytes: row.bytes, sent: row.linkBytes }] : []))
        .reverse(),
    });
  }

  private print(lines: string[] = []): void {
    showProgress('');
    if (lines.length > 0) console.log(lines.join('\n'));
  }
}
