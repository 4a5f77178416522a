// V8 cannot clone a view of a 4 GiB buffer, so device arrays go to compute workers as addresses.
import { ARRAY_CLASSES, badArgument, type DType, dtypeOf, messageOf, type TypedArray } from '@hccl/base';
import { type Extent, extentOf } from './aliasing.js';
import type { Allocation, DeviceArrays } from './arrays.js';
import { findStrippedParts, hasFields, restoreStrippedParts, type StrippedParts } from './stripped-parts.js';

const MAX_DEPTH = 32;

interface Reference {
  hcclDeviceArray: [dtype: DType, address: number, length: number];
}

/** Copies lists, maps and objects, replacing what `replace` gives something for. */
function mapDeep(value: unknown, replace: (item: object) => unknown, depth: number = 0): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH)
    throw badArgument(`launch: an argument holds itself, or is nested more than ${MAX_DEPTH} deep`);
  const inner = (item: unknown): unknown => mapDeep(item, replace, depth + 1);
  const replaced = replace(value);
  if (replaced !== undefined) return replaced;
  if (Array.isArray(value)) return value.map(inner);
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, inner(item)]));
  if (Object.prototype.toString.call(value) !== '[object Object]' || !hasFields(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item)]));
}

/** Throws for anything that cannot go, before the launch has a place in its stream. */
export function packArguments(
  args: readonly unknown[],
  arrays: DeviceArrays,
): { packed: unknown[]; allocations: Allocation[]; extents: Extent[] } {
  const allocations: Allocation[] = [];
  const extents: Extent[] = [];
  const packed = mapDeep(args, (item): Reference | undefined => {
    if (!ArrayBuffer.isView(item)) return undefined;
    extents.push(extentOf(item));
    const [allocation, dtype] = [arrays.locate(item, 'launch'), dtypeOf(item)];
    if (allocation && dtype) {
      allocations.push(allocation);
      return { hcclDeviceArray: [dtype, item.byteOffset, (item as TypedArray).length] };
    }
    if (!allocation && item.buffer instanceof SharedArrayBuffer) return undefined;
    throw badArgument(
      'launch: an argument is a plain array, which a kernel cannot reach; copy it into one from device.alloc',
    );
  });
  try {
    const root = [packed];
    return { packed: structuredClone([findStrippedParts('args', root), root]), allocations, extents };
  } catch (error) {
    throw badArgument(`launch: an argument cannot go to a compute worker: ${messageOf(error)}`);
  }
}

export function unpackArguments(packed: unknown[], buffer: ArrayBufferLike): unknown[] {
  const [stripped, root] = packed as [StrippedParts | undefined, unknown[]];
  if (stripped) restoreStrippedParts(stripped);
  return mapDeep(root[0], (item) => {
    const reference = (item as Partial<Reference>).hcclDeviceArray;
    return reference && new ARRAY_CLASSES[reference[0]](buffer, reference[1], reference[2]);
  }) as unknown[];
}
