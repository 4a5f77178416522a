// Values as bytes, by node:v8, whose format holds only data, so reading one never runs code. Beside the value go the
// parts of it that V8 would strip, which the reader puts back.
import { DefaultDeserializer, DefaultSerializer } from 'node:v8';
import { ARRAY_CLASSES, bytesIn, type DType, DTYPES } from '@hccl/base';
import {
  copyBytes,
  findStrippedParts,
  keepHalfType,
  keptDtypeOf,
  restoreStrippedParts,
  type StrippedParts,
} from '@hccl/device';

type MakeView = (buffer: ArrayBuffer) => ArrayBufferView;

/** The views whose class does not follow from their type. */
const OTHER_VIEWS: Record<string, MakeView> = {
  Buffer: (buffer) => Buffer.from(buffer),
  DataView: (buffer) => new DataView(buffer),
  Uint8ClampedArray: (buffer) => new Uint8ClampedArray(buffer),
  Float16Array: (buffer) => new (Reflect.get(globalThis, 'Float16Array'))(buffer),
};
const VIEW_KINDS: readonly string[] = [...DTYPES, ...Object.keys(OTHER_VIEWS)];

function kindOf(view: ArrayBufferView): string | undefined {
  const name: string = Buffer.isBuffer(view) ? 'Buffer' : Reflect.get(view, Symbol.toStringTag);
  return name in OTHER_VIEWS ? name : keptDtypeOf(view);
}

function viewOf(kind: string, buffer: ArrayBuffer): ArrayBufferView {
  if (kind in OTHER_VIEWS) return OTHER_VIEWS[kind](buffer);
  const ArrayClass = ARRAY_CLASSES[kind as DType];
  keepHalfType(buffer, kind as DType);
  return new ArrayClass(buffer, 0, buffer.byteLength / ArrayClass.BYTES_PER_ELEMENT);
}

class Writer extends DefaultSerializer {
  /** A view goes with only its own bytes, and not with the rest of its buffer. */
  _writeHostObject(view: object): void {
    if (!ArrayBuffer.isView(view)) throw new Error(`a ${view.constructor?.name} belongs to this process`);
    this.writeUint32(VIEW_KINDS.indexOf(kindOf(view)!));
    this.writeUint32(view.byteLength);
    this.writeRawBytes(bytesIn(view));
  }
}

class Reader extends DefaultDeserializer {
  /** Node's own reader would give a view into the message, which holds other ranks' bytes too. */
  _readHostObject(): ArrayBufferView {
    const kind = VIEW_KINDS[this.readUint32()];
    const bytes = this.readRawBytes(this.readUint32());
    const own = Buffer.allocUnsafeSlow(bytes.length);
    copyBytes(own, bytes);
    return viewOf(kind, own.buffer as ArrayBuffer);
  }
}

/** Throws if some part cannot travel. `name` begins the path to it. */
export function serialise(name: string, value: unknown): Uint8Array {
  const root = [value];
  const writer = new Writer();
  writer.writeHeader();
  writer.writeValue([findStrippedParts(name, root), root]);
  return writer.releaseBuffer();
}

export function deserialise(bytes: Uint8Array): unknown {
  const reader = new Reader(bytes);
  reader.readHeader();
  const [stripped, root] = reader.readValue() as [StrippedParts | undefined, unknown[]];
  if (stripped) restoreStrippedParts(stripped);
  return root[0];
}
