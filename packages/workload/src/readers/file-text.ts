// Reads a file of any size as a stream, packed with gzip or not.
import { createReadStream, statSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { encodingOf, type Source } from '@hccl/files';
import { ignore, messageOf, systemCode } from '@hccl/base';

export async function* bytesOfFile(source: Source, path: string): AsyncGenerator<Buffer> {
  try {
    if (!statSync(path).isFile()) throw new Error('this is not a plain file');
    const [first, second] = (await createReadStream(path, { end: 1 }).toArray())[0] ?? [];
    const isPacked = first === 0x1f && second === 0x8b;
    yield* isPacked ? pipeline(createReadStream(path), createGunzip(), ignore) : createReadStream(path);
  } catch (error) {
    throw source.refuse(systemCode(error) === 'ENOENT' ? 'no such file' : `it cannot be read: ${messageOf(error)}`);
  }
}

export async function* textOfFile(source: Source, path: string): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  for await (const bytes of bytesOfFile(source, path)) {
    decoder ??= new TextDecoder(encodingOf(source, bytes));
    yield decoder.decode(bytes, { stream: true });
  }
}

/** At least the first `length` characters, if there are as many. */
export async function readUpTo(source: Source, path: string, length: number): Promise<string> {
  let text = '';
  for await (const piece of textOfFile(source, path)) if ((text += piece).length >= length) break;
  return text;
}
