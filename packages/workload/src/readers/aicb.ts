// Reads AICB's CSV. Its rows are the calls of one rank, which stands for all ranks or, in a section, for a pipeline stage.
import type { Source } from '@hccl/files';
import { plural, show, sum } from '@hccl/base';
import { roundedUs } from '../program.js';
import type { Workload } from '../workload.js';
import { checkGroupSizes, layoutOf } from './aicb-layout.js';
import { callOfRow, isTransfer, type Row, sectionsOf } from './aicb-rows.js';
import { type Layout, NS_PER_US } from './megatron.js';
import { type StagePattern, stagesLike, type Task, type Transfer, type Work, workloadOfStages } from './stages.js';

const US_PER_MS = 1000;
/** A step is timed by the host's clock, and its rows by the device's. */
const CLOCK_SLACK = 1.1;

export const isAicb = (head: string): boolean => /(^|[,;\t])\W{0,64}comm_type\b/im.test(head);

interface Step {
  rows: Row[];
  /** Its `epoch_end`, unless the file stops before that. */
  end: Row | undefined;
}

const timeOf = (row: Row | undefined): number => row?.numberIfAny('_elapsed_time') ?? 0;
const isComputation = ({ type }: Row): boolean => type === 'computation';

/** `epoch_end` ends the set-up, and then each step. A file with only one, as its last row, has no set-up. */
function stepsOf(rows: Row[]): Step[] {
  const steps: Step[] = [{ rows: [], end: undefined }];
  for (const row of rows) {
    if (steps.at(-1)!.end) steps.push({ rows: [], end: undefined });
    if (row.type === 'epoch_end') steps.at(-1)!.end = row;
    else steps.at(-1)!.rows.push(row);
  }
  return steps.length > 1 ? steps.slice(1) : steps;
}

/** The first steps of a run are slow, as they make communicators and load kernels. */
function medianOf(source: Source, steps: Step[]): Step {
  const whole = steps.filter(({ end }) => end).sort((a, b) => timeOf(a.end) - timeOf(b.end));
  const step = whole[Math.floor((whole.length - 1) / 2)] ?? steps[0];
  const [computeMs, stepMs] = [sum(step.rows.filter(isComputation).map(timeOf)), timeOf(step.end)];
  if (stepMs > 0 && computeMs > CLOCK_SLACK * stepMs)
    throw source.refuse(
      `${step.end!.place}: the step took ${stepMs} ms, but its computation rows add up to ${computeMs}. A log that has algbw must give all times in milliseconds`,
    );
  return step;
}

/** Gives nothing for a computation that has only its shapes. */
function workOf(source: Source, { axes }: Layout, usPerUnit: number, row: Row): Work[] {
  const { place, group } = row;
  if (isComputation(row))
    return timeOf(row) > 0 ? [{ op: { computeUs: roundedUs(timeOf(row) * usPerUnit) }, place }] : [];
  const collective = callOfRow(row);
  if (!collective) throw source.refuse(`${place}: ${show(row.cell('comm_type'))} is not a comm_type`);
  if (!axes.has(group)) throw source.refuse(`${place}: ${show(row.cell('comm_group'))} is not a comm_group`);
  const bytes = collective === 'barrier' ? undefined : Math.round(row.number('msg_size'));
  const root = collective === 'reduce' ? row.numberIfAny('dst') : undefined;
  const op = { collective, group, bytes, ...(root ? { root: Math.round(root) } : {}) };
  return [{ op, place }];
}

function transferOf(source: Source, row: Row, stage: number, stages: number): Transfer {
  const [, side] = /^(?:send|recv)_(next|prev)$/.exec(row.cell('additional')) ?? [];
  const peer = stage + (side === 'next' ? 1 : -1);
  if (!side || peer < 0 || peer >= stages)
    throw source.refuse(
      `${row.place}: this ${row.type} has no peer. It is of stage ${stage} in a pipeline of ${stages}, and its column additional is ${show(row.cell('additional'))}`,
    );
  const [from, to] = row.type === 'isend' ? [stage, peer] : [peer, stage];
  const bytes = Math.round(row.number('msg_size'));
  return { from, to, pass: from < to ? 'forward' : 'backward', bytes, place: row.place };
}

/** AICB writes only rank 0's rows. There each forward pass ends with a send, and each backward pass follows a receive. */
function patternOfFirstStage(source: Source, rows: Row[], stages: number, work: (row: Row) => Work[]): StagePattern {
  const transfers = rows.filter(isTransfer).map((row) => transferOf(source, row, 0, stages));
  const forwardRows = rows.findIndex(isTransfer);
  const forward: Row[][] = [];
  const others: Row[] = [];
  const starts: number[] = [];
  rows.forEach((row, i) => {
    if (row.type === 'isend') forward.push(others.splice(others.length - forwardRows));
    else if (row.type !== 'irecv') others.push(row);
    // AICB puts a receive between a forward pass and its send.
    else starts.push(others.length - (rows[i + 1]?.type === 'isend' ? forwardRows : 0));
  });
  if (starts.length !== forward.length)
    throw source.refuse(
      `its first stage has ${plural(forward.length, 'send')} and ${plural(starts.length, 'receive')}. Was the file cut off?`,
    );
  if (starts[0] !== 0 || starts.some((start, batch) => start !== batch * (starts[1] ?? 0)))
    throw source.refuse('its micro-batches have different numbers of rows, so the other stages cannot be made from it');
  const optimizer = others.findIndex((row) => row.cell('stage').startsWith('step'));
  const backwardRows = starts[1] ?? (optimizer < 0 ? others.length : optimizer);
  const backward = starts.map((start) => others.slice(start, start + backwardRows));
  const passOf = (ofBatch: Row[]): Work[][] => [ofBatch.flatMap(work)];
  return {
    stages,
    microBatches: forward.length,
    chunks: 1,
    before: [],
    passes: { forward: forward.map(passOf), backward: backward.map(passOf) },
    after: others.slice(starts.at(-1)! + backwardRows).flatMap(work),
    sendBytes: transfers[0].bytes,
  };
}

function assumptionsAbout(steps: Step[], isMeasured: boolean): string[] {
  const computations = steps.flatMap(({ rows }) => rows.filter(isComputation));
  const untimed = computations.filter((row) => row.numberIfAny('_elapsed_time') === undefined).length;
  const measuredMs = timeOf(steps[0].end);
  const which = isMeasured
    ? `the median step of a log that AICB measured${measuredMs ? `, which took ${measuredMs.toFixed(1)} ms there` : ''}`
    : 'the first step of an AICB file, without the set-up';
  return [
    `It is ${which}. Each call waits for the one before it.`,
    ...(untimed > 0 ? [`It leaves out ${plural(untimed, 'computation row')} with no _elapsed_time.`] : []),
    ...(untimed === computations.length ? ['The file has no compute, so all communication is exposed.'] : []),
    ...(steps.every(({ end }) => end)
      ? []
      : ['The file does not end with epoch_end, so part of the step may have been cut off.']),
  ];
}

export function readAicb(source: Source, text: string, clusterRanks: number | undefined): Workload {
  const sections = sectionsOf(source, text);
  // A run fills in algbw, and overwrites the generator's nanoseconds with milliseconds.
  const isMeasured = sections.some(({ rows }) => rows.some((row) => /^\d/.test(row.cell('algbw'))));
  const steps = sections.map(({ rows }) => (isMeasured ? medianOf(source, stepsOf(rows)) : stepsOf(rows)[0]));
  if (steps.every(({ rows }) => rows.length === 0)) throw source.refuse('it has no calls after its set-up');
  const layout = layoutOf(source, sections, clusterRanks);
  const work = (row: Row): Work[] => workOf(source, layout, isMeasured ? US_PER_MS : 1 / NS_PER_US, row);
  const tasksOf = ({ rows }: Step, stage: number): Task[] =>
    rows.flatMap((row): Task[] => (isTransfer(row) ? [transferOf(source, row, stage, steps.length)] : work(row)));
  const isFirstStage = steps.length === 1 && steps[0].rows.some(isTransfer);
  const stages = isFirstStage
    ? stagesLike(source, patternOfFirstStage(source, steps[0].rows, layout.pp, work))
    : steps.map(tasksOf);
  checkGroupSizes(
    source,
    layout,
    [...steps, ...sections].flatMap(({ rows }) => rows),
  );
  const copied = `The file has only the first of ${layout.pp} stages. The others run the same passes, in the 1F1B schedule.`;
  return workloadOfStages(source, layout, stages, [
    ...assumptionsAbout(steps, isMeasured),
    ...(isFirstStage ? [copied] : []),
  ]);
}
