import msgpack from 'msgpack-lite';
import * as z from 'zod/mini';

// Without the preset, no extension type can make the decoder build a Date, a RegExp or an Error.
const options = { codec: msgpack.createCodec({ preset: false }) };

export const pack = (message: unknown): Buffer => msgpack.encode(message, options);

/** Undefined unless the bytes are a message of this schema. The result is a copy with only the schema's keys. */
export function unpack<T>(schema: z.ZodMiniType<T>, bytes: Uint8Array): T | undefined {
  try {
    return z.safeParse(schema, msgpack.decode(bytes, options)).data;
  } catch {
    return undefined;
  }
}
