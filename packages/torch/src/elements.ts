// PyTorch's dtypes and reduce ops, as ours.
import { badArgument, type DType, HcclError, type ReduceOp } from '@hccl/base';
import type { CallRequest } from './protocol.js';

export interface Elements {
  dtype: DType;
  /** How many of our elements make one of PyTorch's. */
  parts: number;
  op: ReduceOp | undefined;
}

const NUMBERS: Record<string, DType> = {
  'torch.int8': 'int8',
  'torch.uint8': 'uint8',
  'torch.int16': 'int16',
  'torch.uint16': 'uint16',
  'torch.int32': 'int32',
  'torch.uint32': 'uint32',
  'torch.int64': 'int64',
  'torch.uint64': 'uint64',
  'torch.float16': 'fp16',
  'torch.bfloat16': 'bf16',
  'torch.float32': 'fp32',
  'torch.float64': 'fp64',
};
const COMPLEX: Record<string, DType> = {
  'torch.complex32': 'fp16',
  'torch.complex64': 'fp32',
  'torch.complex128': 'fp64',
};
/** These take one byte each, and we can move them but not add them. */
const TINY_FLOAT = /^torch\.float[48]_/;

type Ops = Record<string, ReduceOp>;

const BITWISE_OPS: Ops = { BAND: 'band', BOR: 'bor', BXOR: 'bxor' };
const COMPLEX_OPS: Ops = { SUM: 'sum', AVG: 'avg' };
const NUMBER_OPS: Ops = { ...COMPLEX_OPS, PRODUCT: 'prod', MIN: 'min', MAX: 'max', ...BITWISE_OPS };
/** A sum of bools must stay 0 or 1. */
const BOOL_OPS: Ops = { SUM: 'max', PRODUCT: 'min', MIN: 'min', MAX: 'max', ...BITWISE_OPS };

const unsupported = (message: string): HcclError => new HcclError('HCCL_E_NOT_SUPPORT', message);

function kindOf(call: string, name: string): { dtype: DType; parts: number; ops: Ops } {
  if (name in NUMBERS) return { dtype: NUMBERS[name], parts: 1, ops: NUMBER_OPS };
  if (name in COMPLEX) return { dtype: COMPLEX[name], parts: 2, ops: COMPLEX_OPS };
  if (name === 'torch.bool') return { dtype: 'uint8', parts: 1, ops: BOOL_OPS };
  if (TINY_FLOAT.test(name)) return { dtype: 'uint8', parts: 1, ops: {} };
  throw unsupported(`${call}: tensors of ${name} are not supported`);
}

export function elementsOf({ call, inputs, outputs, op }: CallRequest): Elements {
  const [[name] = ['torch.uint8'], ...others] = [...inputs, ...outputs];
  const odd = others.find(([dtype]) => dtype !== name);
  if (odd) throw badArgument(`${call}: its tensors must have one dtype, but it has both ${name} and ${odd[0]}`);
  const { dtype, parts, ops } = kindOf(call, name);
  if (op !== undefined && !(op in ops)) throw unsupported(`${call}: ReduceOp.${op} is not supported for ${name}`);
  return { dtype, parts, op: op === undefined ? undefined : ops[op] };
}
