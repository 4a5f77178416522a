// V8 cannot clone a view of a 4 GiB buffer, so device arrays go to compute workers as addresses.
import { deserialize, serialize } from 'node:v8';
import { ARRAY_CLASSES, badArgument, type DType, dtypeOf, messageOf, type TypedArray } from '@hccl/base';
import { type Extent, extentOf } from './aliasing.js';
import type { Allocation, DeviceArrays } from './arrays.js';
import { findStrippedParts, restoreStrippedParts } from './stripped-parts.js';

const MAX_DEPTH = 32;

interface Reference {
  hcclDeviceArray?: [dtype: DType, address: number, length: number];
  /** A URL or an error, which a clone would strip or refuse. */
  hcclSerialised?: Uint8Array;
}

function explained<T>(pack: () => T): T {
  try {
    return pack();
  } catch (error) {
    throw badArgument(`launch: an argument cannot go to a compute worker: ${messageOf(error)}`);
  }
}

function serialised(part: object): Reference {
  const root = [part];
  return { hcclSerialised: explained(() => serialize([findStrippedParts('it', root), root])) };
}

function restored(bytes: Uint8Array): object {
  const [stripped, root] = deserialize(bytes);
  restoreStrippedParts(stripped);
  return root[0];
}

/** Copies lists, maps, sets and objects, replacing what `replace` gives something for. */
function mapDeep(value: unknown, replace: (item: object) => unknown, depth: number = 0): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH)
    throw badArgument(`launch: an argument holds itself, or is nested more than ${MAX_DEPTH} deep`);
  const inner = (item: unknown): unknown => mapDeep(item, replace, depth + 1);
  const replaced = replace(value);
  if (replaced !== undefined) return replaced;
  if (Array.isArray(value)) return value.map(inner);
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [inner(key), inner(item)]));
  if (value instanceof Set) return new Set([...value].map(inner));
  if (Object.prototype.toString.call(value) !== '[object Object]') return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item)]));
}

/** Throws for anything that cannot go, before the launch has a place in its stream. */
export function packArguments(
  args: readonly unknown[],
  arrays: DeviceArrays,
): { packed: unknown[]; allocations: Allocation[]; extents: Extent[] } {
  const allocations: Allocation[] = [];
  const extents: Extent[] = [];
  const stripped = new Set(explained(() => findStrippedParts('args', [args]))?.descriptions.map(([, part]) => part));
  const packed = mapDeep(args, (item): Reference | undefined => {
    if (stripped.has(item)) return serialised(item);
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
  return { packed: explained(() => structuredClone(packed)) as unknown[], allocations, extents };
}

export function unpackArguments(packed: unknown[], buffer: ArrayBufferLike): unknown[] {
  return mapDeep(packed, ({ hcclDeviceArray: array, hcclSerialised: bytes }: Reference) => {
    if (bytes) return restored(bytes);
    return array && new ARRAY_CLASSES[array[0]](buffer, array[1], array[2]);
  }) as unknown[];
}
