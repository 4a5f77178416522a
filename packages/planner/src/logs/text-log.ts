// Reads the logs of nccl-tests, rccl-tests and hccl_test. A file may hold several tables, among any other output.
import { formatBytes, plural } from '@hccl/base';
import { joinContinued, programIn, STANDING_ALGO, withLastCommand } from './preamble.js';
import type { Device, LogReading, Table } from './table.js';
import { beginsHcclRow, readRow, type WholeRow } from './text-rows.js';

/** mpirun tags each piece of output that it gets, and so may do that in the middle of a line. */
const MPIRUN_TAG = /\[\d+,\d+\]<std(out|err)>:/g;
export const DEVICE_LINE =
  /\bRank\s+(\d+)\s+(?:Group\s+(\d+)\s+)?(?:Pid\s+\S+\s+)?on\s+(\S+)\s+device\s+(\d+)(?:\s+\[(\S*)\])?/;
const OMISSION = /^[^a-z]*(\.\.\.|…)|\b(snip|omitted|truncated)/i;
const OUR_TITLE = /# hccl-node (\w+), \d+ ranks \((\S+)\), fabric .*, algorithm (\S+)$/;
const BEGINNING = /\bnThread \d|the minbytes is|Using devices|data_size|\bsize\s+count\s+type/;
const NCCL_END = /Avg bus bandwidth|Out of bounds values|Collective test concluded/;
const NCCL_VERDICT = /Out of bounds values\s*:\s*(\d+)/;
/** NCCL's own lines may be most of a file, and only one of them matters. */
const NCCL_DEBUG_LINE = /\bNCCL (INFO|WARN|TRACE) (?!NCCL_ALGO set)/;
const HCCL_SIZES = /the minbytes is \d+, maxbytes is (\d+)/;
/** Each rank of hccl_test that finds wrong results says so by itself. The table has only the root's verdict. */
const HCCL_RANK_FAILED = /check result failed\W*(\d*)/;
/** No line that matters is longer, and longer ones would be slow to search. */
export const MAX_LINE_LENGTH = 4000;

const beginsRun = (line: string): boolean =>
  [BEGINNING, OUR_TITLE, DEVICE_LINE].some((sign) => sign.test(line)) || (!NCCL_END.test(line) && !!programIn(line));

/** A table that is being read. */
class Draft {
  readonly labels: Partial<Table> = {};
  readonly whole: WholeRow[] = [];
  /** By rank. */
  readonly devices = new Map<number, Device>();
  readonly wrongSizes = new Set<number>();
  preamble: string[] = [];
  brokenRows = 0;
  maxBytes = 0;
  hasEnded = false;
  /** From nccl-tests' last lines. */
  errors: number | undefined;

  get hasRows(): boolean {
    return this.whole.length + this.brokenRows > 0;
  }

  get isCutOff(): boolean {
    const { vendor, row } = this.whole.at(-1)!;
    // hccl_test prints no last line, and its sizes mostly double.
    return vendor === 'nccl' ? !this.hasEnded : 2 * row.bytes <= this.maxBytes;
  }

  /** Takes in a line that is no row. */
  add(line: string, previous: string): void {
    const { labels, devices } = this;
    const [, rank, group = 0, host, number, busId] = DEVICE_LINE.exec(line) ?? [];
    const [, collective, shape, algo] = OUR_TITLE.exec(line) ?? [];
    if (host)
      devices.set(Number(rank), { rank: Number(rank), group: Number(group), host, number: Number(number), busId });
    else if (collective)
      Object.assign(labels, { collective, shape, algo: /^(direct|library)$|[:;{]/.test(algo) ? undefined : algo });
    // An earlier run may have listed its devices and then failed.
    else if (line.includes('Using devices')) devices.clear();
    else if (/\bcputime\s+algbw/.test(line)) labels.hasCpuTimes = true;
    else if (NCCL_END.test(line) && this.hasRows) {
      this.hasEnded = true;
      if (NCCL_VERDICT.test(line)) this.errors = Number(NCCL_VERDICT.exec(line)![1]);
    } else this.maxBytes = Number(HCCL_SIZES.exec(line)?.[1] ?? this.maxBytes);
    if (host || DEVICE_LINE.test(previous)) labels.isListShortened = !host && OMISSION.test(line);
  }

  /** The last cell that is there may have lost digits. */
  dropUnfinishedRow(): void {
    if (this.hasEnded || !this.whole.at(-1)?.isHalf || this.whole[0].isHalf) return;
    this.whole.pop();
    this.brokenRows++;
  }

  /** `isUnderScript` is whether the commands above it are of later tables too. */
  toTable(isUnderScript: boolean): Table {
    const { labels, whole, devices, wrongSizes, preamble, errors } = this;
    return {
      ...labels,
      vendor: whole[0].vendor,
      rows: whole.map(({ row }) => (wrongSizes.has(row.bytes) ? { ...row, isWrong: true } : row)),
      preamble: isUnderScript ? preamble : withLastCommand(preamble),
      devices: [...devices.values()],
      // Some releases count wrong elements in an all-to-all in place, which cannot work, and leave them out of the verdict.
      hasFailed: wrongSizes.size > 0 || (errors === undefined ? whole.some((each) => each.isWrongInPlace) : errors > 0),
    };
  }
}

function draftsIn(lines: string[]): Draft[] {
  const drafts = [new Draft()];
  /** The lines since the last row. */
  let loose: string[] = [];
  /** A variable that was exported holds for later runs too. */
  let standing: string[] = [];
  /** Of a row that waits for its times. */
  let start: string | undefined;
  for (const tagged of lines) {
    const line = tagged.includes('<std') ? tagged.replace(MPIRUN_TAG, '') : tagged;
    let draft = drafts.at(-1)!;
    const [, failedSize] = HCCL_RANK_FAILED.exec(line) ?? [];
    const reading = failedSize === undefined ? readRow(line, start) : undefined;
    if (failedSize !== undefined) draft.wrongSizes.add(Number(failedSize));
    else if (!reading && draft.whole[0]?.vendor === 'hccl' && beginsHcclRow(line)) draft.brokenRows++;
    else if (reading) {
      if (!draft.hasRows) {
        const exported = loose.filter((each) => STANDING_ALGO.test(each));
        if (exported.length > 0) standing = exported;
        draft.preamble = [...standing, ...joinContinued(loose)];
      }
      loose = [];
      if ('row' in reading) {
        const completesRow = start !== undefined && !readRow(line);
        if (completesRow) draft.brokenRows--;
        draft.whole.push(reading);
      } else draft.brokenRows++;
      start = 'row' in reading ? undefined : reading.start;
    } else if (!NCCL_DEBUG_LINE.test(line)) {
      if (draft.hasRows && beginsRun(line)) {
        drafts.push((draft = new Draft()));
        start = undefined;
      }
      draft.add(line, loose.at(-1) ?? '');
      if (!NCCL_END.test(line)) loose.push(line);
    }
  }
  return drafts;
}

export function readTextLog(lines: string[], { note }: LogReading): Table[] {
  const drafts = draftsIn(lines.filter(({ length }) => length > 0 && length <= MAX_LINE_LENGTH));
  return drafts.flatMap((draft, i) => {
    draft.dropUnfinishedRow();
    const { whole, brokenRows } = draft;
    const name = drafts.length > 1 ? `table ${i + 1}` : 'it';
    if (whole.length === 0) {
      if (i > 0) note(`${name} is cut off before its first whole row`);
      return [];
    }
    if (brokenRows > 0) note(`${name} has ${plural(brokenRows, 'row')} cut off; its whole rows are used`);
    else if (draft.isCutOff)
      note(`${name} seems to be cut off after ${formatBytes(whole.at(-1)!.row.bytes)}; its whole rows are used`);
    const next = drafts[i + 1];
    return draft.toTable(next?.hasRows && !next.preamble.some(programIn));
  });
}
