// What passes between `hccl run` and the ranks that it starts, besides their settings.
import { writeSync } from 'node:fs';
import type { ErrorRecord } from '@hccl/base';

/** Where each rank appends its trace records, one JSON line each. */
export const TRACE_VARIABLE = 'HCCL_TRACE_DIR';

export interface TraceRecord {
  category: 'call' | 'kernel' | 'copy' | 'send' | 'recv';
  name: string;
  /** Milliseconds on rank 0's clock. */
  start: number;
  end: number;
  /** For a chunk: its round, its step there, and a name that it has at both ends. */
  call?: string;
  step?: number;
  arrow?: string;
  args?: Record<string, string | number>;
}

/** When set, a rank that dies of a fatal error reports it as one marked line on stderr, in place of a stack trace. */
export const REPORT_VARIABLE = 'HCCL_REPORT_FAULTS';
export const REPORT_MARK = '\u001ehccl-fault ';

export interface Report {
  /** The error that the rank dies of, where that is one for the whole job. */
  error?: ErrorRecord;
  /** What it has lost while it goes on, such as part of its trace. */
  loss?: string;
}

export function reportToLauncher(report: Report): void {
  try {
    writeSync(2, `${REPORT_MARK}${JSON.stringify(report)}\n`);
  } catch {
    // The launcher has gone.
  }
}

/** A rank table as JSON text, for containers that have no file of it. */
export const INLINE_TABLE_VARIABLE = 'HCCL_RANK_TABLE_JSON';
