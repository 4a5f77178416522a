// Reads the profiler's own totals for the steps that it recorded.
import { sum } from '@hccl/base';
import type { StepTotals } from '../trace/rank-trace.js';
import { readCsv } from './csv.js';
import type { ProfileFiles } from './folders.js';
import { readTables } from './sqlite.js';

export interface Totals extends Required<StepTotals> {
  /** The time in which some call ran, beside the compute or not. */
  callsUs: number;
}

type Step = Record<'computeUs' | 'exposedUs' | 'callsUs' | 'freeUs', number>;

async function stepsOf({ totals, analysis }: ProfileFiles): Promise<Step[]> {
  if (totals) {
    const steps: Step[] = [];
    const columns = ['Computing', 'Communication(Not Overlapped)', 'Communication', 'Free'];
    await readCsv(totals.source, totals.path, columns, ([computeUs, exposedUs, callsUs, freeUs]) =>
      steps.push({ computeUs, exposedUs, callsUs, freeUs }),
    );
    return steps;
  }
  if (!analysis) return [];
  const sql = `SELECT computing AS computeUs, communication_not_overlapped AS exposedUs, communication AS callsUs,
    free AS freeUs FROM StepTraceTime`;
  return readTables(analysis.source, analysis.path, ({ columnsOf, rows }) =>
    columnsOf('StepTraceTime').length > 0 ? [...rows<Step>(sql)] : [],
  );
}

export async function readTotals(files: ProfileFiles): Promise<Totals | undefined> {
  const steps = await stepsOf(files);
  if (steps.length === 0) return undefined;
  const total = (key: keyof Step): number => sum(steps.map((step) => step[key]));
  const [computeUs, exposedUs] = [total('computeUs'), total('exposedUs')];
  // The column Stage leaves out receives, and means something else under MindSpore.
  const stepUs = computeUs + exposedUs + total('freeUs');
  return { count: steps.length, stepUs, computeUs, exposedUs, callsUs: total('callsUs') };
}
