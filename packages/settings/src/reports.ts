// How a rank tells its launcher anything: it appends a line, of a topic and JSON, to a file that a variable names.
// A path survives wrappers that close descriptors or redirect output, any thread can append without waiting for the
// launcher, and a line that has been written outlives its process.
import { appendFileSync, writeSync } from 'node:fs';
import { type ErrorRecord, messageOf } from '@hccl/base';
import type { RecordedOp, TraceRecord } from './launch-contract.js';
import { type Environment, variable } from './launchers.js';

export const REPORT_FILE_VARIABLE = 'HCCL_REPORT_FILE';
/** The topics that the launcher asks for, with commas. */
export const TOPICS_VARIABLE = 'HCCL_REPORT_TOPICS';
/** Begins a report on stderr, where it goes if the file cannot take it, as on a full disk. */
export const REPORT_MARK = '\u001ehccl-report ';

/** By topic. */
export interface Reports {
  /** Of the process's first `init`. */
  phase: 'joining' | 'joined';
  /** The error that the rank dies of, where that is one for the whole job. It replaces the stack trace. */
  error: ErrorRecord;
  /** What the rank has lost while it goes on, such as part of its trace. */
  loss: string;
  trace: TraceRecord[];
  record: RecordedOp[];
  /** From a program of the launcher's own, such as a benchmark's ranks. */
  event: unknown;
}

/** The topics that a rank reports only if asked. */
export type OptionalTopic = 'error' | 'trace' | 'record';

/** These are too large for stderr, and so are lost if the file cannot take them. */
const LOSSES: { [topic in keyof Reports]?: string } = {
  trace: 'the trace is incomplete, as it cannot be written to TMPDIR',
  record: 'the recording cannot be written to TMPDIR',
};

const file = variable(process.env, REPORT_FILE_VARIABLE);

export const launcherWants = (env: Environment, topic: OptionalTopic): boolean =>
  variable(env, TOPICS_VARIABLE)?.split(',').includes(topic) ?? false;

/** Gives false if the report is lost. */
export function reportToLauncher<Topic extends keyof Reports>(topic: Topic, value: Reports[Topic]): boolean {
  if (file === undefined) return false;
  const line = `${topic} ${JSON.stringify(value)}\n`;
  try {
    // A write that was cut short may have left half a line.
    appendFileSync(file, `\n${line}`);
    return true;
  } catch (error) {
    if (!LOSSES[topic]) return reportOnStderr(line);
    reportToLauncher('loss', `${LOSSES[topic]}: ${messageOf(error)}`);
    return false;
  }
}

function reportOnStderr(line: string): boolean {
  try {
    return writeSync(2, REPORT_MARK + line) > 0;
  } catch {
    // The launcher has gone.
    return false;
  }
}
