// What one NCCL kernel of a trace says about its call.
import {
  type DType,
  DTYPE_ALIASES,
  DTYPES,
  elementBytesOf,
  formatBytes,
  range,
  type ReduceOp,
  show,
  sum,
  type HcclError,
} from '@hccl/base';
import { MAX_CALL_BYTES } from '../../workload-schema.js';
import { placeOf, type TracedCall } from '../trace/rank-trace.js';
import type { KinetoFile, NcclKernel } from './file.js';

/** By PyTorch's names, in lower case. All floats of 8 bits begin with `float8`, and count as bytes. */
const TORCH_TYPES: Record<string, DType> = {
  ...DTYPE_ALIASES,
  byte: 'uint8',
  char: 'int8',
  bool: 'uint8',
  float8: 'uint8',
  short: 'int16',
  int: 'int32',
  long: 'int64',
};

/** By the words in the names of NCCL's kernels. NCCL scales a mean of floats before the sum, and one of integers after. */
const NCCL_OPS: Record<string, ReduceOp> = {
  Prod: 'prod',
  Max: 'max',
  Min: 'min',
  PreMulSum: 'avg',
  SumPostDiv: 'avg',
};

/** PyTorch adds words to these, as in `_allgather_base` and `allreduce_coalesced`. The first that fits counts. */
const NAMES = [
  'barrier',
  'allReduce',
  'reduceScatter',
  'allGather',
  'allToAll',
  'broadcast',
  'reduce',
  'scatter',
  'gather',
  'send',
  'recv',
] as const;

/** Lists are saved as text. A long one has `...` in place of its middle, which gives NaN there. */
function numbersIn(list: unknown): number[] {
  return String(list ?? '')
    .split(/[\s,[\]]+/)
    .filter(Boolean)
    .map(Number);
}

function membersOf({ args }: NcclKernel, name: string, trace: KinetoFile, worldSize: number): number[] | undefined {
  const size = Number(args['Group size']);
  const listed = numbersIn(args['Process Group Ranks']);
  if (listed.length > 0 && listed.every(Number.isInteger)) return listed;
  if (trace.processGroups.has(name)) return trace.processGroups.get(name);
  if (size === worldSize) return range(size);
  const [first, second] = listed;
  const isEven = size < worldSize && first + (size - 1) * (second - first) === listed.at(-1);
  return isEven ? range(size).map((i) => first + i * (second - first)) : undefined;
}

export function tracedCallOf(kernel: NcclKernel, trace: KinetoFile, worldSize: number): TracedCall {
  const { args, start, end, launch, stream } = kernel;
  const refuse = (problem: string): HcclError =>
    trace.source.refuse(`the kernel ${show(kernel.name.split('(')[0])} at ${placeOf(kernel, trace)} ${problem}`);
  const missing = ['Collective name', 'In msg nelems', 'Out msg nelems', 'dtype'].filter(
    (key) => args[key] === undefined,
  );
  if (missing.length > 0)
    throw refuse(`has no size or group: it lacks ${missing.join(', ')}. Older versions of PyTorch do not record these`);
  const given = String(args['Collective name']).replaceAll('_', '').toLowerCase();
  const kind = NAMES.find((name) => given.includes(name.toLowerCase()));
  if (!kind) throw refuse(`is a ${show(args['Collective name'])}, which names no collective and no peer`);
  const [, complex, type] = /^(complex)?([^_]*)/.exec(String(args.dtype).toLowerCase())!;
  const dtype = DTYPES.find((each) => each === (TORCH_TYPES[type] ?? type));
  if (!dtype) throw refuse(`has the dtype ${show(args.dtype)}, whose size is unknown`);
  const elementBytes = elementBytesOf(dtype) * (complex ? 2 : 1);
  const [, op] = Object.entries(NCCL_OPS).find(([word]) => kernel.name.includes(`_${word}_`)) ?? [];
  const bytes = elementBytes * Math.max(Number(args['In msg nelems']), Number(args['Out msg nelems']));
  if (!Number.isInteger(bytes) || bytes < 0 || bytes > MAX_CALL_BYTES)
    throw refuse(`has no size from 0 to ${formatBytes(MAX_CALL_BYTES)}`);

  const name = String(args['Process Group Name'] ?? args['Process Group ID'] ?? '');
  const members = membersOf(kernel, name, trace, worldSize);
  if (!members?.includes(trace.rank) || members.some((rank) => rank < 0 || rank >= worldSize))
    throw refuse(
      `does not say which of the ${worldSize} ranks are in its group, in Process Group Ranks or in pg_config`,
    );
  const isTransfer = kind === 'send' || kind === 'recv';
  const peer =
    args[kind === 'send' ? 'Dst Rank' : 'Src Rank'] ??
    (members.length === 2 ? members.find((rank) => rank !== trace.rank) : NaN);
  if (isTransfer && !members.includes(Number(peer)))
    throw refuse(`is a ${kind} with no peer: it has no Dst Rank or Src Rank in its group`);

  const splits = kind === 'allToAll' ? numbersIn(args['In split size']) : [];
  if (splits.some((split) => split < 0 || split === Infinity))
    throw refuse(`has the In split size ${show(args['In split size'])}, but a size must be a whole number from 0`);
  const sent = elementBytes * Number(args['In msg nelems']);
  // Splits count rows of a tensor, which may have many elements each.
  const row =
    splits.length === members.length && sum(splits) > 0
      ? splits.map((split) => Math.round((sent * split) / sum(splits)))
      : undefined;
  const description = String(args['Process Group Description'] ?? 'undefined');
  const group = (description === 'undefined' ? `pg ${name}` : description).replaceAll('/', ' ').trim();
  return {
    start,
    end,
    launch,
    stream,
    kind,
    group,
    members,
    bytes,
    dtype,
    op,
    row,
    peer: isTransfer ? Number(peer) : undefined,
  };
}
