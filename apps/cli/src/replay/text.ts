// The text that `hccl replay` prints.
import { printable } from '@hccl/base';
import { alignColumns } from '../output.js';
import type { TextTable } from '../report/data.js';
import { measuredViewOf } from './measured.js';
import { fastestOf, type ReplayResult } from './result.js';
import { basisOfResults, describeComparison, describeFindings, describeTime } from './sentences.js';
import { comparisonTable, tablesOf } from './tables.js';

const linesOf = ({ rows, left }: TextTable): string[] => (rows.length > 1 ? [...alignColumns(rows, left), ''] : []);

/** Several results stand side by side, and the fastest is then shown in full. */
export function describeReplay(results: ReplayResult[], shape: string): string[] {
  const best = fastestOf(results);
  const measured = measuredViewOf(best);
  return [
    ...(results.length > 1 ? [...linesOf(comparisonTable(results)), ...describeComparison(results), ''] : []),
    printable(`${best.workload} on ${shape} ranks, fabric ${best.fabric}, algorithm ${best.algorithm}`),
    '',
    ...describeTime(best),
    '',
    ...(measured ? [...measured.tables.flatMap(linesOf), ...measured.notes, ''] : []),
    ...Object.values(tablesOf(best)).flatMap(linesOf),
    ...describeFindings(best),
    '',
    'What this rests on:',
    ...basisOfResults(results).map((line) => `- ${line}`),
  ];
}
