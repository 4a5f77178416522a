// A workload as text, in our own form.
import { parseJson, readFields, Source } from '@hccl/files';
import { formatBytes } from '@hccl/base';
import { checkWorkload } from './workload-checks.js';
import { workloadSchema } from './workload-schema.js';
import { MAX_OPS, MAX_TEXT_BYTES, type Workload, type WorkloadOp } from './workload.js';

export function parseWorkload(source: Source, text: string): Workload {
  const file = readFields(source, workloadSchema, parseJson(source, text, MAX_OPS));
  const { ranks, assumptions = [], groups = new Map(), matrices = new Map(), ops } = file;
  return checkWorkload(source, { ranks, assumptions, groups, matrices, ops });
}

/** JSON with a line for each op, so that it can be read and edited. */
export function formatWorkload({ ranks, assumptions, groups, matrices, ops }: Workload): string {
  const json = (value: unknown): string => JSON.stringify(value);
  const block = (key: string, [open, close]: string, lines: string[]): string[] =>
    lines.length > 0 ? [`"${key}": ${open}\n    ${lines.join(',\n    ')}\n  ${close}`] : [];
  const entries = (map: Map<string, unknown>): string[] =>
    [...map].map(([name, value]) => `${json(name)}: ${json(value)}`);
  const spelt = (op: WorkloadOp): object =>
    'collective' in op ? { ...op, collective: op.collective.toLowerCase() } : op;
  const fields = [
    '"version": 1',
    `"ranks": ${ranks}`,
    ...block('assumptions', '[]', assumptions.map(json)),
    ...block('groups', '{}', entries(groups)),
    ...block('matrices', '{}', entries(matrices)),
    ...block('ops', '[]', ops.map(spelt).map(json)),
  ];
  return `{\n  ${fields.join(',\n  ')}\n}\n`;
}

/** As `formatWorkload`, but it refuses to give a file that we could not read again. */
export function formatForFile(workload: Workload): string {
  const source = new Source('the workload to write');
  const text = formatWorkload(workload);
  if (text.length > MAX_TEXT_BYTES)
    throw source.refuse(`it takes ${formatBytes(text.length)}, and the limit is ${formatBytes(MAX_TEXT_BYTES)}`);
  parseWorkload(source, text);
  return text;
}
