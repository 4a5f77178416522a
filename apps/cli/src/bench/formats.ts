// The forms in which `hccl bench` prints its rows: our own table, JSON and CSV, and the logs of hccl_test and nccl-tests.
import { formatBytes, groupBy, printable, sum } from '@hccl/base';
import { type BenchJob, collectiveOf, type Row, type Timing } from '@hccl/bench';
import { traitsOf } from '@hccl/schedule';

export interface Setup {
  job: BenchJob;
  shape: string;
  ranks: number;
  fabric: string;
  /** By rank. */
  processes: { pid: number; host: string; device: number }[];
}

/** Lines to print when a size is finished, and at the end. */
export interface Format {
  size?(setup: Setup, rows: Row[], first: boolean): string[];
  end?(setup: Setup, all: Row[]): string[];
}

export const HOST_BOUND =
  'host-bound: this machine could not keep the pace, so the time says nothing about the fabric. Raise --dilation, or use auto.';

/** A longer request can only be HCCL_ALGO's text, which would break the table. */
const MAX_REQUEST_SHOWN = 12;

function nameOf({ requested, algorithm }: Row): string {
  if (requested === algorithm) return algorithm;
  return `${requested.length > MAX_REQUEST_SHOWN ? 'HCCL_ALGO' : requested} (${algorithm})`;
}

/** Rows are printed as they come, so the widths are fixed. The last column, a row's verdict, has no width. */
const WIDTHS = [10, 28, 11, 13, 11, 11, 6, 8, 5];
const ALGORITHM_COLUMN = 1;

function tableLine(cells: string[]): string {
  const padded = cells.map((cell, i) => (i === ALGORITHM_COLUMN ? cell.padEnd(WIDTHS[i]) : cell.padStart(WIDTHS[i])));
  return padded.join('  ').trimEnd();
}

function verdictOn(row: Row, hasRivals: boolean): string {
  if (row.wrong) return 'WRONG';
  if (row.hostBound) return 'host-bound';
  return row.winner && hasRivals ? 'winner' : '';
}

const table: Format = {
  size({ job, shape, ranks, fabric }, rows, first) {
    const heading = [
      `${job.collective} of ${job.dtype} on ${ranks} ranks (${shape}), fabric ${printable(fabric)}`,
      '',
      tableLine([
        'size',
        'algorithm',
        'time(us)',
        'predicted(us)',
        'algbw(GB/s)',
        'busbw(GB/s)',
        'spread',
        'dilation',
        'wrong',
      ]),
    ];
    const lines = rows.map((row) =>
      tableLine([
        formatBytes(row.bytes),
        nameOf(row),
        ...[row.timeUs, row.predictedUs].map((time) => time.toFixed(1)),
        ...[row.algbwGBps, row.busbwGBps].map((rate) => rate.toFixed(rate < 1 ? 3 : 2)),
        row.spread === null ? '-' : `${(100 * row.spread).toFixed(1)}%`,
        String(row.dilation),
        String(row.wrong ?? '-'),
        verdictOn(row, rows.length > 1),
      ]),
    );
    const gap = rows.length > 1 ? [''] : [];
    return [...(first ? heading : gap), ...lines];
  },
  end: (_, all) => (all.some((row) => row.hostBound) ? ['', HOST_BOUND] : []),
};

/** Neither foreign format has a column for the algorithm, so each gets a whole table of its own. */
const byAlgorithm = (lines: (setup: Setup, rows: Row[]) => string[]): Format => ({
  end: (setup, all) => groupBy(all, (row) => row.requested).flatMap((rows) => lines(setup, rows)),
});

const hcclTest = byAlgorithm(({ job }, rows) => [
  `the minbytes is ${job.sizes[0]}, maxbytes is ${job.sizes.at(-1)}, iters is ${rows[0].iterations}, warmup_iters is ${rows[0].warmups}`,
  'data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:',
  ...rows.map(({ bytes, timeUs, algbwGBps, wrong }) =>
    [
      String(bytes).padEnd(17),
      timeUs.toFixed(2).padEnd(14),
      algbwGBps.toFixed(5).padEnd(20),
      wrong === null ? 'NULL' : wrong ? 'failed' : 'success',
    ].join(' | '),
  ),
]);

const NCCL_WIDTHS = [12, 12, 8, 6, 6, 7, 6, 6, 6, 7, 6, 6, 6];
const NCCL_TYPES: Record<string, string> = { fp16: 'half', fp32: 'float', fp64: 'double', bf16: 'bfloat16' };
const ncclLine = (cells: string[]): string => cells.map((cell, i) => cell.padStart(NCCL_WIDTHS[i])).join('  ');
const fitted = (value: number, width: number): string =>
  [2, 1, 0].map((digits) => value.toFixed(digits)).find((text) => text.length <= width) ?? value.toExponential(1);

/** Parsers of these logs take the cluster's shape from such lines. */
function deviceLine({ pid, host, device }: Setup['processes'][number], rank: number): string {
  const pad = (value: number | string, width: number): string => String(value).padStart(width);
  const where = `on ${pad(host, 10)} device ${pad(device, 2)}`;
  return `#  Rank ${pad(rank, 2)} Group  0 Pid ${pad(pid, 6)} ${where} [0x00] hccl-node`;
}

const ncclTests = byAlgorithm(({ job, shape, ranks, fabric, processes }, rows) => {
  const { reduces, rooted, dimensions } = traitsOf(collectiveOf(job.collective));
  const half = ({ timeUs, algbwGBps, busbwGBps, wrong }: Timing): string[] => [
    fitted(timeUs, 7),
    fitted(algbwGBps, 6),
    fitted(busbwGBps, 6),
    String(wrong ?? 'N/A'),
  ];
  const heading = (first: string[], each: string[]): string => `#${ncclLine([...first, ...each, ...each]).slice(1)}`;
  const timings = rows.flatMap((row) => [row, row.inPlace!]);
  const wrong = sum(timings.map((timing) => timing.wrong ?? 0));
  return [
    `# hccl-node ${job.collective}, ${ranks} ranks (${shape}), fabric ${printable(fabric)}, algorithm ${printable(rows[0].requested)}`,
    ...(dimensions === 2 ? ['# This call cannot run in place, so the second half is a second run out of place.'] : []),
    '#',
    '# Using devices',
    ...processes.map(deviceLine),
    '#',
    `#${'out-of-place'.padStart(74)}${'in-place'.padStart(31)}`,
    heading(['size', 'count', 'type', 'redop', 'root'], ['time', 'algbw', 'busbw', '#wrong']),
    heading(['(B)', '(elements)', '', '', ''], ['(us)', '(GB/s)', '(GB/s)', '']).trimEnd(),
    ...rows.map((row) =>
      ncclLine([
        String(row.bytes),
        String(row.count),
        NCCL_TYPES[job.dtype] ?? job.dtype,
        reduces ? job.op : 'none',
        String(rooted ? job.root : -1),
        ...half(row),
        ...half(row.inPlace!),
      ]),
    ),
    `# Out of bounds values : ${wrong} ${wrong ? 'FAILED' : 'OK'}`,
    `# Avg bus bandwidth    : ${Number((sum(timings.map((timing) => timing.busbwGBps)) / timings.length).toPrecision(6))}`,
    '#',
  ];
});

const CSV_COLUMNS = [
  'requested',
  'algorithm',
  'bytes',
  'dilation',
  'timeUs',
  'spread',
  'predictedUs',
  'algbwGBps',
  'busbwGBps',
  'wrong',
  'hostBound',
] as const;
const csvCell = (value: unknown): string =>
  /[",;\s]/.test(String(value)) ? `"${String(value).replaceAll('"', '""')}"` : String(value ?? '');

const csv: Format = {
  size: (_, rows, first) => [
    ...(first ? [CSV_COLUMNS.join()] : []),
    ...rows.map((row) => CSV_COLUMNS.map((column) => csvCell(row[column])).join()),
  ],
};

const json: Format = {
  end({ job: { collective, sizes, dtype, op, root, dilation, algorithms, check }, shape, ranks, fabric }, all) {
    const inputs = { collective, shape, ranks, fabric, sizes, algorithms, dtype, op, root, dilation, check };
    return [
      JSON.stringify({ version: 1, inputs, rows: all.map((row) => ({ ...row, linkBytes: undefined })) }, null, 2),
    ];
  },
};

export const FORMATS = { table, hccl_test: hcclTest, 'nccl-tests': ncclTests, csv, json };

/** For stderr, where the format itself cannot say it. */
export const hostBoundWarnings = (all: Row[]): string[] =>
  all
    .filter((row) => row.hostBound || row.inPlace?.hostBound)
    .map((row) => `hccl: ${nameOf(row)} at ${formatBytes(row.bytes)} was ${HOST_BOUND}`);
