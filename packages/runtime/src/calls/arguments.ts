// Checks of a call's arguments. Each throws an error that names the call and the value.
import {
  ARRAY_CLASSES,
  badArgument,
  check,
  checkDtype,
  checkOpFits,
  type DType,
  dtypeOf,
  isHalf,
  mustBe,
  oneOf,
  OPS,
  rankBelow,
  type ReduceOp,
  show,
  TIMEOUT,
  type TypedArray,
  WHOLE_NUMBER,
  wholeNumberIn,
} from '@hccl/base';
import { checkAttached, checkHalfType, keptDtypeOf, MAX_TAG } from '@hccl/device';
import { type Collective, traitsOf } from '@hccl/schedule';
import type { Counts } from '../options.js';

const OP = oneOf(OPS);
const TAG = wholeNumberIn(0, MAX_TAG);

/** The type of an array's elements. `given` is the option `dtype`. */
export function dtypeArgument(what: string, name: string, array: unknown, given: DType | undefined): DType {
  const own = keptDtypeOf(array);
  if (own === undefined) throw badArgument(mustBe(`${what}: ${name}`, array, 'a typed array such as a Float32Array'));
  checkAttached(what, name, array as TypedArray);
  if (given === undefined || given === own) return own;
  checkDtype(given, what);
  checkHalfType(what, name, array, given);
  if ((isHalf(given) || given === 'uint16') && dtypeOf(array) === 'uint16') return given;
  throw badArgument(`${what}: dtype ${given} needs a ${ARRAY_CLASSES[given].name}, but ${name} holds ${own}`);
}

export function commonDtype(what: string, send: unknown, recv: unknown, given: DType | undefined): DType {
  const sendType = dtypeArgument(what, 'send', send, given);
  const recvType = recv === send ? sendType : dtypeArgument(what, 'recv', recv, given);
  if (sendType === recvType) return sendType;
  // A bare Uint16Array may hold 16-bit floats, and the other array then says which.
  if (sendType === 'uint16' && isHalf(recvType)) return recvType;
  if (recvType === 'uint16' && isHalf(sendType)) return sendType;
  throw badArgument(`${what}: send holds ${sendType}, but recv holds ${recvType}`);
}

export function rankArgument(what: string, name: string, rank: unknown, size: number): number {
  return check(`${what}: ${name}`, rank, rankBelow(size));
}

/** A call that reduces nothing ignores a real op. */
export function opArgument(kind: Collective | 'scan', op: ReduceOp | undefined, dtype: DType): ReduceOp {
  if (op === undefined) return 'sum';
  check(`${kind}: op`, op, OP);
  if (kind === 'scan' || traitsOf(kind).reduces) checkOpFits(kind, op, dtype);
  return op;
}

export function tagArgument(what: string, tag: unknown): number {
  return tag === undefined ? 0 : check(`${what}: tag`, tag, TAG);
}

export function timeoutArgument(what: string, timeoutMs: unknown): number | undefined {
  if (timeoutMs === undefined) return undefined;
  return timeoutMs === 0 ? Infinity : check(`${what}: timeoutMs`, timeoutMs, TIMEOUT);
}

export function countsArgument(what: string, name: string, counts: Counts | undefined, size: number): number[] {
  const isList = Array.isArray(counts) || dtypeOf(counts) !== undefined;
  if (!isList || counts!.length !== size)
    throw badArgument(`${what}: ${name} is ${show(counts)}, but must list ${size} numbers, one for each rank`);
  return Array.from(counts!, (item, i) =>
    check(`${what}: ${name}[${i}]`, typeof item === 'bigint' ? Number(item) : item, WHOLE_NUMBER),
  );
}
