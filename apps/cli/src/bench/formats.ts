// The forms in which `hccl bench` prints its rows: our own table, JSON and CSV, and the logs of hccl_test and nccl-tests.
import { formatBytes, groupBy, printable, sum } from '@hccl/base';
import { type BenchJob, collectiveOf, type Row, type Timing } from '@hccl/bench';
import { type RankTable, type Seat, shapeOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { traitsOf } from '@hccl/schedule';

export interface Setup {
  job: BenchJob;
  network: Network;
  table: RankTable | undefined;
  /** By rank. */
  pids: number[];
}

/** Lines to print when a size is finished, and at the end. */
export interface Format {
  size?(setup: Setup, rows: Row[], first: boolean): string[];
  end?(setup: Setup, all: Row[]): string[];
  /** For stderr, where the format itself cannot say it. */
  warnings?(all: Row[]): string[];
}

const describeCluster = ({ topology, fabric }: Network): string =>
  `${topology.length} ranks (${shapeOf(topology)}), fabric ${printable(fabric.name)}`;

export const HOST_BOUND =
  'host-bound: this machine could not keep the pace, so the time says nothing about the fabric. Raise --dilation, or use auto.';

/** A longer request can only be HCCL_ALGO's text, which would break the table. */
const MAX_REQUEST_SHOWN = 12;

function nameOf({ requested, algorithm }: Row): string {
  if (requested === algorithm) return algorithm;
  return `${requested.length > MAX_REQUEST_SHOWN ? 'HCCL_ALGO' : requested} (${algorithm})`;
}

const rate = (gbps: number): string => gbps.toFixed(gbps < 1 ? 3 : 2);

/** Rows are printed as they come, so the widths are fixed. A negative one aligns left, as in printf. */
const COLUMNS: [title: string, width: number, cell: (row: Row) => string][] = [
  ['size', 10, ({ bytes }) => formatBytes(bytes)],
  ['algorithm', -28, nameOf],
  ['time(us)', 11, ({ timeUs }) => timeUs.toFixed(1)],
  ['predicted(us)', 13, ({ predictedUs }) => predictedUs.toFixed(1)],
  ['algbw(GB/s)', 11, ({ algbwGBps }) => rate(algbwGBps)],
  ['busbw(GB/s)', 11, ({ busbwGBps }) => rate(busbwGBps)],
  ['spread', 6, ({ spread }) => (spread === null ? '-' : `${(100 * spread).toFixed(1)}%`)],
  ['dilation', 8, ({ dilation }) => String(dilation)],
  ['wrong', 5, ({ wrong }) => String(wrong ?? '-')],
];

const pad = (cell: string | number, width: number): string =>
  width < 0 ? `${cell}`.padEnd(-width) : `${cell}`.padStart(width);
/** With no row, it gives the heading. */
const tableLine = (row?: Row): string =>
  COLUMNS.map(([title, width, cell]) => pad(row ? cell(row) : title, width)).join('  ');

function verdictOn(row: Row, hasRivals: boolean): string {
  if (row.wrong) return 'WRONG';
  if (row.hostBound) return 'host-bound';
  return row.winner && hasRivals ? 'winner' : '';
}

const table: Format = {
  size({ job, network }, rows, first) {
    const heading = [`${job.collective} of ${job.dtype} on ${describeCluster(network)}`, '', tableLine()];
    const lines = rows.map((row) => `${tableLine(row)}  ${verdictOn(row, rows.length > 1)}`.trimEnd());
    const gap = rows.length > 1 ? [''] : [];
    return [...(first ? heading : gap), ...lines];
  },
  end: (_, all) => (all.some((row) => row.hostBound) ? ['', HOST_BOUND] : []),
};

/** Neither foreign format has a column for the algorithm, so each gets a whole table of its own. */
const byAlgorithm = (lines: (setup: Setup, rows: Row[]) => string[]): Format => ({
  end: (setup, all) => groupBy(all, (row) => row.requested).flatMap((rows) => lines(setup, rows)),
  warnings: (all) =>
    all
      .filter((row) => row.hostBound || row.inPlace?.hostBound)
      .map((row) => `${nameOf(row)} at ${formatBytes(row.bytes)} was ${HOST_BOUND}`),
});

const hcclTest = byAlgorithm(({ job }, rows) => [
  `the minbytes is ${job.sizes[0]}, maxbytes is ${job.sizes.at(-1)}, iters is ${rows[0].iterations}, warmup_iters is ${rows[0].warmups}`,
  'data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:',
  ...rows.map(({ bytes, timeUs, algbwGBps, wrong }) => {
    const check = wrong === null ? 'NULL' : wrong ? 'failed' : 'success';
    return [pad(bytes, -17), pad(timeUs.toFixed(2), -14), pad(algbwGBps.toFixed(5), -20), check].join(' | ');
  }),
]);

const NCCL_WIDTHS = [12, 12, 8, 6, 6, 7, 6, 6, 6, 7, 6, 6, 6];
const NCCL_TYPES: Record<string, string> = { fp16: 'half', fp32: 'float', fp64: 'double', bf16: 'bfloat16' };
const ncclLine = (cells: (string | number)[]): string => cells.map((cell, i) => pad(cell, NCCL_WIDTHS[i])).join('  ');
const fitted = (value: number, width: number): string =>
  [2, 1, 0].map((digits) => value.toFixed(digits)).find((text) => text.length <= width) ?? value.toExponential(1);

/** Parsers of these logs take the cluster's shape from such lines. A table's names may hold anything, so a server goes by its number. */
function deviceLine({ server, device }: Seat, rank: number, pid: number): string {
  const where = `on ${pad(`server-${server}`, 10)} device ${pad(device, 2)}`;
  return `#  Rank ${pad(rank, 2)} Group  0 Pid ${pad(pid, 6)} ${where} [0x00] hccl-node`;
}

const ncclTests = byAlgorithm(({ job, network, pids }, rows) => {
  const { reduces, rooted, dimensions } = traitsOf(collectiveOf(job.collective));
  const half = ({ timeUs, algbwGBps, busbwGBps, wrong }: Timing): string[] => [
    fitted(timeUs, 7),
    fitted(algbwGBps, 6),
    fitted(busbwGBps, 6),
    String(wrong ?? 'N/A'),
  ];
  const heading = (first: string[], each: string[]): string => `#${ncclLine([...first, ...each, ...each]).slice(1)}`;
  const call = [NCCL_TYPES[job.dtype] ?? job.dtype, reduces ? job.op : 'none', rooted ? job.root : -1];
  const timings = rows.flatMap((row) => [row, row.inPlace!]);
  const wrong = sum(timings.map((timing) => timing.wrong ?? 0));
  return [
    `# hccl-node ${job.collective}, ${describeCluster(network)}, algorithm ${printable(rows[0].requested)}`,
    ...(dimensions === 2 ? ['# This call cannot run in place, so the second half is a second run out of place.'] : []),
    '#',
    '# Using devices',
    ...network.topology.map((seat, rank) => deviceLine(seat, rank, pids[rank])),
    '#',
    `#${'out-of-place'.padStart(74)}${'in-place'.padStart(31)}`,
    heading(['size', 'count', 'type', 'redop', 'root'], ['time', 'algbw', 'busbw', '#wrong']),
    heading(['(B)', '(elements)', '', '', ''], ['(us)', '(GB/s)', '(GB/s)', '']).trimEnd(),
    ...rows.map((row) => ncclLine([row.bytes, row.count, ...call, ...half(row), ...half(row.inPlace!)])),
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
  end({ job: { collective, sizes, dtype, op, root, dilation, algorithms, check }, network }, all) {
    const [shape, ranks, fabric] = [shapeOf(network.topology), network.topology.length, network.fabric.name];
    const inputs = { collective, shape, ranks, fabric, sizes, algorithms, dtype, op, root, dilation, check };
    return [
      JSON.stringify({ version: 1, inputs, rows: all.map((row) => ({ ...row, linkBytes: undefined })) }, null, 2),
    ];
  },
};

export const FORMATS = { table, hccl_test: hcclTest, 'nccl-tests': ncclTests, csv, json };
