// fp16 and bf16 both lie in a Uint16Array, whose class cannot say which. So the memory that we made for either keeps
// its type, and a forgotten or mistaken `dtype` cannot have it added up as another.
import { badArgument, type DType, dtypeOf, type Half, isHalf } from '@hccl/base';

/** By the buffer where all of that is of the type, and else by the array. */
const halfTypes = new WeakMap<object, Half>();
/** For device memory, by its buffer. */
const finders = new WeakMap<object, (array: ArrayBufferView) => DType | undefined>();

export function keepHalfType(holder: ArrayBufferLike | ArrayBufferView, dtype: DType): void {
  if (isHalf(dtype)) halfTypes.set(holder, dtype);
}

/** For a buffer whose parts are of different types. */
export function findTypesIn(buffer: ArrayBufferLike, find: (array: ArrayBufferView) => DType | undefined): void {
  finders.set(buffer, find);
}

/** As `dtypeOf`, but a Uint16Array in memory that was made for 16-bit floats is of that type. */
export function keptDtypeOf(array: unknown): DType | undefined {
  const own = dtypeOf(array);
  if (own !== 'uint16') return own;
  const view = array as Uint16Array;
  const kept = halfTypes.get(view) ?? halfTypes.get(view.buffer) ?? finders.get(view.buffer)?.(view);
  return kept && isHalf(kept) ? kept : own;
}

/** Refuses to take an array of one kind of 16-bit float for the other. */
export function checkHalfType(what: string, name: string, array: unknown, dtype: DType | undefined): void {
  const kept = keptDtypeOf(array);
  if (kept && dtype && kept !== dtype && isHalf(kept) && isHalf(dtype))
    throw badArgument(`${what}: ${name} was made as ${kept}, and cannot be taken for ${dtype}`);
}
