// Reads the file that nccl-tests writes with -J.
import * as v from 'valibot';
import { anyList, decimal, label, openObject, parseJson, readFields, remark, whole } from '@hccl/files';
import { range } from '@hccl/base';
import { MAX_RANKS } from '@hccl/cluster';
import type { LogReading, Table, TableRow } from './table.js';

/** What is not a number is written as "nan". */
const figure = v.optional(v.fallback(v.optional(decimal(0, Infinity)), undefined));
const run = v.nullish(openObject({ time: figure, cpu_time: figure, alg_bw: figure, bus_bw: figure, nwrong: figure }));

const result = openObject({
  size: whole(0),
  count: whole(0),
  type: label,
  redop: remark,
  root: v.optional(whole(-1)),
  out_of_place: run,
  in_place: run,
});

const device = openObject({
  rank: whole(0),
  group: v.optional(whole(0), 0),
  hostname: label,
  device: whole(0),
  device_hex: remark,
  device_info: remark,
});

const report = openObject({
  args: v.optional(anyList(v.string()), []),
  env: v.optional(anyList(v.string()), []),
  config: openObject({
    nthreads: v.optional(whole(1), 1),
    ngpus: v.optional(whole(1), 1),
    aggregated_iterations: v.optional(whole(0), 1),
    blocking_collectives: v.optional(v.unknown()),
    devices: v.optional(anyList(device, MAX_RANKS), []),
  }),
  results: anyList(result),
  out_of_bounds: v.optional(openObject({ count: whole(0) })),
});

export const isNcclJson = (text: string): boolean => /^\s*\{/.test(text) && /"(results|nccl_version)"\s*:/.test(text);

function rowOf(each: v.InferOutput<typeof result>): TableRow[] {
  const { out_of_place: outOfPlace, in_place: inPlace } = each;
  const { cpu_time: cpuTime, time: timeUs = cpuTime, alg_bw, bus_bw, nwrong } = outOfPlace ?? inPlace ?? {};
  if (timeUs === undefined) return [];
  const { size: bytes, count, type: dtype, redop: op, root } = each;
  const checked = nwrong !== 0 || !outOfPlace || !inPlace ? undefined : inPlace.nwrong === 0 ? 'both' : 'outOfPlace';
  return [{ bytes, timeUs, count, dtype, op, root, algbwGBps: alg_bw, busbwGBps: bus_bw, checked, isWrong: !!nwrong }];
}

export function readNcclJson(text: string, { source, note }: LogReading): Table[] {
  const { args, env, config, results, out_of_bounds } = readFields(source, report, parseJson(source, text));
  // It lists only the first device of each process.
  const perProcess = config.nthreads * config.ngpus;
  if (perProcess * config.devices.length > MAX_RANKS) throw source.refuse(`it has more than ${MAX_RANKS} ranks`);
  const firsts = config.devices.filter(({ rank }) => rank % perProcess === 0);
  const devices = firsts.flatMap(({ rank, group, hostname: host, device, device_hex: busId }) =>
    range(perProcess).map((i) => ({ rank: rank + i, group, host, number: device + i, busId })),
  );
  const rows = results.flatMap(rowOf);
  if (rows.length < results.length) note('it is cut off, as some of its results have no time; the others are used');
  // The same facts as a text log has them.
  const preamble = [
    ...env.filter((variable) => variable.startsWith('NCCL_')),
    args.join(' '),
    `agg iters: ${config.aggregated_iterations}`,
    String(config.blocking_collectives) === 'true' ? 'Blocking Enabled' : '',
    firsts[0]?.device_info ?? '',
  ];
  const runs = results.flatMap(({ out_of_place, in_place }) => [out_of_place, in_place]);
  const hasCpuTimes = runs.some((each) => each?.cpu_time !== undefined);
  const hasFailed = !!out_of_bounds?.count || runs.some((each) => each?.nwrong);
  return [{ vendor: 'nccl', rows, preamble, devices, hasCpuTimes, hasFailed }];
}
