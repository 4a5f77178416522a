// Control messages are MessagePack, and each is checked against a schema as it comes off the network.
import msgpack from 'msgpack-lite';
import * as v from 'valibot';

export type MessageSchema<T> = v.GenericSchema<unknown, T>;

export const uint32 = v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(2 ** 32 - 1));
export const finite = v.pipe(v.number(), v.finite());

// Without the preset, no extension type can make the decoder build a Date, a RegExp or an Error.
const options = { codec: msgpack.createCodec({ preset: false }) };

export const pack = (message: unknown): Buffer => msgpack.encode(message, options);

/** Undefined unless the bytes are a message of this schema. The result is a copy with only the schema's keys. */
export function unpack<T>(schema: MessageSchema<T>, bytes: Uint8Array): T | undefined {
  try {
    return v.parse(schema, msgpack.decode(bytes, options), { abortEarly: true });
  } catch {
    return undefined;
  }
}
