// Reads the logs of nccl-tests, rccl-tests and hccl_test. A file may hold several tables, among any other output.
import { formatBytes, plural, range } from '@hccl/base';
import { seatRanks, shapeOf } from '@hccl/cluster';
import { operationNamed, type Labels, type LogReading, type Table } from './table.js';
import { readRow } from './text-rows.js';

/** NCCL's own lines come from other threads, and may land in the middle of a row. */
const NCCL_DEBUG_LINE = /(?<![a-z][\w.-]*)[a-z][\w.-]*:\d+:\d+ \[\d+\] (\S+ )?NCCL (INFO|WARN|TRACE).*\n/gi;
const RANK_LINE = /#\s*Rank\s+(\d+)\s.*?\bon\s+(\S+)\s+device\b/;
const PROGRAM = /\b([a-z_]+?)_(?:perf|test)(?:_mpi)?\b/g;
const OUR_TITLE = /# hccl-node (\w+), \d+ ranks \((\S+)\), fabric .*, algorithm (\S+)$/;
const BEGINNING = /Collective test starting|# *nThread|the minbytes is|Using devices|data_size|#\s+size\s+count/;
const NCCL_END = /Avg bus bandwidth|Out of bounds values|Collective test concluded/;
const HCCL_SIZES = /the minbytes is \d+, maxbytes is (\d+)/;
/** No line that matters is longer, and longer ones would be slow to search. */
const MAX_LINE_LENGTH = 1000;

/** A table that is being read. */
class Draft {
  readonly table: Table = { vendor: undefined, rows: [] };
  /** By rank. */
  readonly hosts = new Map<number, string>();
  /** A row has cells for the call out of place, and mostly the same again for the call in place. */
  halves = 2;
  brokenRows = 0;
  wrongRows = 0;
  maxBytes = 0;
  hasEnded = false;

  get hasRows(): boolean {
    return this.table.rows.length + this.brokenRows + this.wrongRows > 0;
  }

  /** From the lines of "Using devices", unless some are missing. */
  get shape(): string | undefined {
    const hosts = range(this.hosts.size).map((rank) => this.hosts.get(rank));
    if (hosts.length === 0 || hosts.includes(undefined)) return undefined;
    return shapeOf(seatRanks(hosts.map((server) => ({ server: server! }))));
  }

  get isCutOff(): boolean {
    const { vendor, rows } = this.table;
    // hccl_test prints no last line, and its sizes mostly double.
    return vendor === 'nccl' ? !this.hasEnded : 2 * rows.at(-1)!.bytes <= this.maxBytes;
  }
}

/** What a command line says, or a line that names the test. */
function labelsIn(line: string): Labels | undefined {
  const [, ours, shape, algo] = OUR_TITLE.exec(line) ?? [];
  if (ours) return { collective: ours, shape, algo: /^(direct|library)$|[:;{]/.test(algo) ? undefined : algo };
  const [program, collective] = [...line.matchAll(PROGRAM)].find(([, name]) => operationNamed(name)) ?? [];
  if (!program) return undefined;
  const [launcher, flags] = line.split(program);
  const devices = Number(/\s(?:-p|--npus)[\s=]*(\d+)/.exec(flags)?.[1]);
  const servers = Number(/\s-np?\s+(\d+)/.exec(launcher)?.[1]) / devices;
  const hasShape = program.endsWith('_test') && Number.isInteger(servers) && servers > 0;
  return { collective, ...(hasShape && { shape: `${servers}x${devices}` }) };
}

function draftsIn(lines: string[]): Draft[] {
  const drafts = [new Draft()];
  for (const line of lines) {
    const reading = readRow(line, drafts.at(-1)!.halves);
    const labels = reading || NCCL_END.test(line) ? undefined : labelsIn(line);
    if (drafts.at(-1)!.hasRows && (labels || BEGINNING.test(line))) drafts.push(new Draft());
    const draft = drafts.at(-1)!;
    const [, rank, host] = RANK_LINE.exec(line) ?? [];
    if (reading === 'broken') draft.brokenRows++;
    else if (reading?.hasWrongResult) draft.wrongRows++;
    else if (reading) {
      draft.table.vendor = reading.vendor;
      draft.table.rows.push(reading.row);
    } else if (labels) Object.assign(draft.table, labels);
    else if (host) draft.hosts.set(Number(rank), host);
    else if (NCCL_END.test(line)) draft.hasEnded = true;
    else if (/#\s+size\s+count/.test(line)) draft.halves = line.match(/\balgbw\b/g)?.length === 1 ? 1 : 2;
    else draft.maxBytes = Number(HCCL_SIZES.exec(line)?.[1] ?? draft.maxBytes);
  }
  return drafts;
}

export function readTextLog(lines: string[], { note }: LogReading): Table[] {
  const text = `${lines.filter(({ length }) => length <= MAX_LINE_LENGTH).join('\n')}\n`;
  const drafts = draftsIn(text.replace(NCCL_DEBUG_LINE, ' ').split('\n'));
  return drafts.flatMap((draft, i) => {
    const { table, brokenRows, wrongRows } = draft;
    const name = drafts.length > 1 ? `table ${i + 1}` : 'it';
    if (wrongRows > 0) note(`${name} has ${plural(wrongRows, 'row')} with wrong results, left out`);
    if (table.rows.length === 0) {
      if (i > 0 && wrongRows === 0) note(`${name} is cut off before its first whole row`);
      return [];
    }
    if (brokenRows > 0) note(`${name} has ${plural(brokenRows, 'row')} cut off; its whole rows are used`);
    else if (draft.isCutOff)
      note(`${name} seems to be cut off after ${formatBytes(table.rows.at(-1)!.bytes)}; its whole rows are used`);
    const hosts = draft.shape ? [...new Set(draft.hosts.values())] : undefined;
    return { ...table, shape: table.shape ?? draft.shape, hosts, hasWrongResults: wrongRows > 0 };
  });
}
