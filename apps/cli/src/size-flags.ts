import { badArgument, formatBytes } from '@hccl/cluster';
import { type DType, DTYPES } from '@hccl/device';
import { type Flags, type FlagTable, text } from './flags.js';

// The short flags and the long names are hccl_test's.
export const SIZE_FLAGS: FlagTable = {
  bytes: text('one size, such as 64M; K, M and G are powers of 1024'),
  minbytes: text('the first size', 'b'),
  maxbytes: text('the last size', 'e'),
  stepbytes: text('bytes added for each row', 'i'),
  stepfactor: text('the factor from one row to the next; wins over -i', 'f'),
  datatype: text(`${DTYPES.join(', ')}; fp32 by default`, ['d', 'dtype']),
  root: text('the root; 0 by default', 'r'),
};

const MOST_SIZES = 1000;

/** Without -i or -f, sizes grow by `factor` if one is given, and else in ten equal steps as in hccl_test. */
export function sizesOf(flags: Flags, factor?: number): number[] {
  const [one, min, max] = ['bytes', 'minbytes', 'maxbytes'].map((name) => flags.bytes(name));
  if (one !== undefined && (min ?? max) !== undefined) throw badArgument('give --bytes, or -b and -e, not both');
  const first = one ?? min ?? max ?? 64 * 2 ** 20;
  const last = max ?? first;
  if (first < 1) throw badArgument('the first size is 0, but must be at least 1 byte');
  if (last < first) throw badArgument(`-e (${formatBytes(last)}) is below -b (${formatBytes(first)})`);
  const step = flags.bytes('stepbytes');
  const times = flags.number('stepfactor', 'a number above 1', (value) => value > 1);
  if (times !== undefined && step !== undefined) console.error('hccl: -f and -i are both given, and -f wins');
  if (times === undefined && step === 0 && last > first)
    throw badArgument('-i is 0, which would never reach the last size');
  const growth = times ?? (step === undefined ? factor : undefined);
  const sizes: number[] = [];
  for (
    let size = first;
    size <= last;
    size = Math.max(size + 1, Math.floor(growth ? size * growth : size + (step ?? (last - first) / 10)))
  ) {
    if (sizes.push(size) > MOST_SIZES) throw badArgument(`-b, -e, -i and -f give more than ${MOST_SIZES} sizes`);
  }
  return sizes;
}

export const dtypeOf = (flags: Flags): DType =>
  flags.choice('datatype', DTYPES, { bfp16: 'bf16', bfloat16: 'bf16', half: 'fp16', float: 'fp32', double: 'fp64' }) ??
  'fp32';
