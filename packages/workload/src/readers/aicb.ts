// Reads AICB's CSV. Its rows are the calls of one rank, which stands for all ranks or, in a section, for a pipeline stage.
import { parse } from 'csv-parse/sync';
import { linesOf, type Source } from '@hccl/files';
import { getOrInsert, messageOf, printable, range, show } from '@hccl/base';
import { type Grid, GRID_AXES, GROUP_AXES } from '../grid.js';
import { interleave } from '../interleave.js';
import { Program } from '../program.js';
import { checkWorkload } from '../workload-checks.js';
import { callNamed, type CollectiveOp } from '../workload-schema.js';
import type { Workload } from '../workload.js';
import { MEGATRON_ORDER, megatronGrid, NS_PER_US, numberIn } from './megatron.js';

const callOfType = (type: string): CollectiveOp['collective'] | undefined =>
  callNamed(type.replace(/(_into)?_tensor$/, ''));

const { edp, ...SAME_NAMES } = GROUP_AXES;
const AXES_BY_GROUP = new Map(
  Object.entries({ ...SAME_NAMES, ep_dp: edp, ep_tp: ['tp', 'ep'], pp: ['pp'], embedding: ['pp'], all: GRID_AXES }),
);

const NEEDED_COLUMNS = ['comm_type', 'comm_group', 'comm_group_size', 'msg_size'];

interface Row {
  place: string;
  type: string;
  group: string;
  cell(column: string): string;
  /** Refuses a cell that holds no number. */
  number(column: string): number;
}

interface Section {
  /** As the line before its header gives them. */
  rankCount: number | undefined;
  rows: Row[];
}

export const isAicb = (head: string): boolean => /(^|[,;\t])\W{0,64}comm_type\b/im.test(head);

function recordsOf(source: Source, text: string): { record: string[]; info: { lines: number } }[] {
  const lines = linesOf(source, text);
  try {
    const options = {
      delimiter: [',', ';', '\t'],
      relax_column_count: true,
      skip_records_with_empty_values: true,
      trim: true,
      bom: true,
      info: true,
    };
    return parse(lines.join('\n'), options) as unknown as ReturnType<typeof recordsOf>;
  } catch (error) {
    throw source.refuse(printable(messageOf(error)));
  }
}

function rowOf(source: Source, header: string[], record: string[], place: string): Row {
  if (record.length < header.length)
    throw source.refuse(`${place} has ${record.length} of the ${header.length} columns. Was the file cut off?`);
  const cell = (column: string): string => record[header.indexOf(column)] ?? '';
  const number = (column: string): number => numberIn(source, place, column, cell(column));
  const type = cell('comm_type').replace('CommType.', '');
  return { place, type, group: cell('comm_group').replace(/^CommGroup\.|_group$|_nodes$/g, ''), cell, number };
}

function sectionsOf(source: Source, text: string): Section[] {
  const sections: Section[] = [];
  let rankCount: number | undefined;
  let header: string[] = [];
  for (const { record, info } of recordsOf(source, text)) {
    const place = `line ${info.lines}`;
    if (record[0].startsWith('[')) {
      const ranks = [...record.join().matchAll(/rank(\d+)/g)].map(([, rank]) => Number(rank));
      rankCount = record[0].includes('~') ? ranks[1] - ranks[0] + 1 : ranks.length;
      if (!(rankCount >= 1)) throw source.refuse(`${place} must name ranks, as in [rank0 ~ rank127]`);
    } else if (record.some((cell) => cell.toLowerCase() === 'comm_type')) {
      header = record.map((cell) => cell.toLowerCase());
      const missing = NEEDED_COLUMNS.find((column) => !header.includes(column));
      if (missing) throw source.refuse(`${place} has no column ${missing}`);
      sections.push({ rankCount, rows: [] });
    } else if (sections.length === 0) throw source.refuse(`${place} comes before the header`);
    else sections.at(-1)!.rows.push(rowOf(source, header, record, place));
  }
  return sections;
}

/** `epoch_end` ends the set-up, and then each step. A file with only one has no set-up. */
function firstStepOf({ rows }: Section): Row[] {
  const ends = range(rows.length).filter((i) => rows[i].type === 'epoch_end');
  const startsWithSetUp = ends.length > 1 || (ends.length === 1 && ends[0] < rows.length - 1);
  return startsWithSetUp ? rows.slice(ends[0] + 1, ends[1]) : rows.slice(0, ends[0]);
}

function gridOfSections(source: Source, sections: Section[], clusterRanks: number | undefined): Grid {
  const rows = sections.flatMap((section) => section.rows).filter(({ type }) => callOfType(type));
  const sizeOf = (group: string): number | undefined =>
    rows.find((row) => row.group === group)?.number('comm_group_size');
  const [tp, ep, pp] = [sizeOf('tp') ?? 1, sizeOf('ep') ?? 1, sections.length];
  const stageRanks = sections[0].rankCount ?? (tp * (sizeOf('dp') ?? 0) || (sizeOf('all') ?? clusterRanks ?? 0) / pp);
  if (sections.some(({ rankCount = stageRanks }) => rankCount !== stageRanks))
    throw source.refuse('its stages have different numbers of ranks');
  return megatronGrid(source, stageRanks * pp, { tp, ep, pp });
}

class StageReader {
  readonly program: Program;
  /** What a send waits for. Megatron makes the sends and receives that stand together at once. */
  private lastWork: number[] = [];

  constructor(
    private readonly source: Source,
    private readonly grid: Grid,
    private readonly stage: number,
    private readonly stages: number,
  ) {
    this.program = new Program(grid.ranksOfStage(stage));
  }

  add(row: Row): void {
    if (row.type === 'isend' || row.type === 'irecv') return this.addTransfer(row);
    const { place } = row;
    if (row.type === 'computation')
      this.lastWork = [this.program.add({ computeUs: row.number('_elapsed_time') / NS_PER_US }, { place })];
    else this.lastWork = [this.addCollective(row)];
  }

  private addCollective(row: Row): number {
    const { source, grid, stage, stages } = this;
    const { place } = row;
    const collective = callOfType(row.type);
    const axes = AXES_BY_GROUP.get(row.group);
    if (!collective) throw source.refuse(`${place}: ${show(row.cell('comm_type'))} is not a comm_type`);
    if (!axes) throw source.refuse(`${place}: ${show(row.cell('comm_group'))} is not a comm_group`);
    const isLocal = stages > 1 && !axes.includes('pp');
    const group = isLocal ? `${row.group}/${stage}` : row.group;
    const lists = getOrInsert(grid.groups, group, () =>
      row.group === 'embedding' ? grid.listsOfEnds() : grid.listsAlong(axes, isLocal ? this.program.ranks : undefined),
    );
    if (lists[0].length !== row.number('comm_group_size'))
      throw source.refuse(
        `${place}: its group has ${row.cell('comm_group_size')} ranks, where the rest of the file gives it ${lists[0].length}`,
      );
    const bytes = collective === 'barrier' ? undefined : Math.round(row.number('msg_size'));
    const participants = row.group === 'embedding' ? lists[0].length : stages;
    const envelope = isLocal ? undefined : { context: group, participants };
    return this.program.add({ collective, group, bytes }, { place, envelope });
  }

  private addTransfer(row: Row): void {
    const { grid, stage } = this;
    const [, side] = /^(?:send|recv)_(next|prev)$/.exec(row.cell('additional')) ?? [];
    const peer = stage + (side === 'next' ? 1 : -1);
    if (!side || peer < 0 || peer >= this.stages)
      throw this.source.refuse(
        `${row.place}: this ${row.type} has no peer. Its column additional must name a stage that has a section, as send_next or recv_prev do`,
      );
    const [from, to] = row.type === 'isend' ? [stage, peer] : [peer, stage];
    const { send, envelope } = grid.pairsBetween(from, to);
    const aside = row.type === 'isend' && { stream: envelope.context, after: this.lastWork };
    this.program.add({ send, bytes: Math.round(row.number('msg_size')) }, { place: row.place, envelope, ...aside });
  }
}

export function readAicb(source: Source, text: string, clusterRanks: number | undefined): Workload {
  const sections = sectionsOf(source, text);
  const steps = sections.map(firstStepOf);
  if (steps.flat().length === 0) throw source.refuse('it has no calls after its set-up');
  const grid = gridOfSections(source, sections, clusterRanks);
  const programs = steps.map((rows, stage) => {
    const reader = new StageReader(source, grid, stage, sections.length);
    for (const row of rows) reader.add(row);
    return reader.program;
  });
  const hasRows = (type: string): boolean => steps.flat().some((row) => row.type === type);
  const isWhole = sections.every(({ rows }) => rows.at(-1)?.type === 'epoch_end');
  const assumptions = [
    'It is the first step of an AICB file, without the set-up. Each call waits for the one before it.',
    MEGATRON_ORDER,
    ...(hasRows('isend') ? ['A stage waits for what it receives, and not for what it sends.'] : []),
    ...(hasRows('computation') ? [] : ['The file has no compute, so all communication is exposed.']),
    ...(isWhole ? [] : ['The file does not end with epoch_end, so part of the step may have been cut off.']),
  ];
  const entries = interleave(source, programs);
  return checkWorkload(source, { ranks: grid.size, assumptions, groups: grid.groups, pairs: grid.pairs, entries });
}
