// Reads JSON files as people save them: in any common encoding, and with comments and trailing commas.
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { createRequire } from 'node:module';
import { getHeapStatistics } from 'node:v8';
import type { ParseErrorCode } from 'jsonc-parser';
import { formatBytes, HcclError, messageOf, MIB, printable, show, systemCode } from '@hccl/base';

/** No list in a file may be longer, unless its reader says so. It leaves room for the largest rank table. */
export const MAX_ITEMS = 65536;

const MAX_NESTING = 32;
/** The built-in parser takes seconds over millions of objects. No real file has this many. */
const MAX_STRICT_OBJECTS = 500_000;

const OBJECTS_PER_MEMORY_CHECK = 65_536;
/** The rest is left for what is made of the input. */
const MAX_SHARE_OF_HEAP = 0.6;
const MAX_LINES = 1_000_000;
const MAX_LINE_LENGTH = MIB;

/** Where some input came from, for messages about it. */
export class Source {
  readonly name: string;

  constructor(
    kind: string,
    readonly path?: string,
  ) {
    this.name = path === undefined ? kind : `${kind} ${printable(path)}`;
  }

  refuse(problem: string, diagnostic: string = 'EI0014'): HcclError {
    return new HcclError('HCCL_E_PARA', `${this.name}: ${problem}`, { diagnostic });
  }

  /** A reader that keeps what it reads calls this now and then, since V8 ends the process when its heap is full. */
  checkMemory(): void {
    const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
    if (used < MAX_SHARE_OF_HEAP * limit) return;
    throw this.refuse(
      `it is too large for a heap of ${formatBytes(limit)}, which --max-old-space-size in NODE_OPTIONS raises`,
    );
  }
}

const UNREADABLE = 'EI0004';

function readBytes(source: Source, path: string, maxBytes: number): Buffer {
  let fd: number | undefined;
  try {
    // Non-blocking, so that a named pipe without a writer cannot hang the open.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stat = fstatSync(fd);
    if (stat.isDirectory()) throw new Error('this is a directory, not a file');
    if (!stat.isFile())
      throw new Error('this is a pipe or a device, which cannot be read again, as by every rank: save it to a file');
    if (stat.size > maxBytes) {
      throw new Error(`the file is too large: ${formatBytes(stat.size)}, and the limit is ${formatBytes(maxBytes)}`);
    }
    const bytes = Buffer.allocUnsafe(stat.size);
    return bytes.subarray(0, readSync(fd, bytes));
  } catch (error) {
    throw source.refuse(systemCode(error) === 'ENOENT' ? 'no such file' : messageOf(error), UNREADABLE);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Tells the encoding of a text file by its first bytes. */
export function encodingOf(source: Source, bytes: Buffer): string {
  const [a, b, c, d] = bytes;
  if ((a === 0 && b === 0) || (c === 0 && d === 0)) {
    throw source.refuse('the file is binary or UTF-32; save it as UTF-8 or UTF-16', UNREADABLE);
  }
  if (a === 0x1f && b === 0x8b) throw source.refuse('the file is compressed with gzip; unpack it first', UNREADABLE);
  if ((a === 0xff && b === 0xfe) || b === 0) return 'utf-16le';
  return (a === 0xfe && b === 0xff) || a === 0 ? 'utf-16be' : 'utf-8';
}

function decode(source: Source, bytes: Buffer): string {
  const encoding = encodingOf(source, bytes);
  try {
    return new TextDecoder(encoding, { fatal: encoding === 'utf-8' }).decode(bytes);
  } catch {
    // A legacy code page. Latin-1 keeps different names different, which is all that matters here.
    return bytes.toString('latin1');
  }
}

/** Counts keys in strict JSON. Undefined past the nesting limit. */
function countKeys(value: unknown, depth: number): number | undefined {
  if (typeof value !== 'object' || value === null) return 0;
  if (depth >= MAX_NESTING) return undefined;
  let keys = Array.isArray(value) ? 0 : Object.keys(value).length;
  for (const child of Object.values(value)) {
    const inside = countKeys(child, depth + 1);
    if (inside === undefined) return undefined;
    keys += inside;
  }
  return keys;
}

/** Most files are strict JSON with no repeated key, and for those the built-in parser starts much sooner. */
function parseStrict(text: string): unknown {
  if (/(?:[[{]\s*){33}/.test(text.slice(0, 4096))) return undefined;
  if (text.split(/[[{]/, MAX_STRICT_OBJECTS).length === MAX_STRICT_OBJECTS) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    return countKeys(value, 0) === (text.match(/"\s*:/g)?.length ?? 0) ? value : undefined;
  } catch {
    return undefined;
  }
}

function parseLenient(source: Source, text: string, maxItems: number): unknown {
  const jsonc = createRequire(import.meta.url)('jsonc-parser') as typeof import('jsonc-parser');
  const top: unknown[] = [];
  const open: (unknown[] | Record<string, unknown>)[] = [top];
  let key = '';
  let objects = 0;
  const refuse = (line: number, column: number, problem: string): never => {
    throw source.refuse(`line ${line + 1}, column ${column + 1}: ${problem}`, UNREADABLE);
  };
  const add = (value: unknown, line: number, column: number): void => {
    const parent = open[open.length - 1];
    if (Array.isArray(parent)) {
      // One item past the limit is enough to have the list refused.
      if (parent.length <= maxItems) parent.push(value);
    } else if (key in parent && parent[key] !== value) refuse(line, column, `the key ${show(key)} is given twice`);
    else parent[key] = value;
  };
  const begin = (container: unknown[] | Record<string, unknown>, line: number, column: number): void => {
    if (open.length > MAX_NESTING) refuse(line, column, `nested too deeply: the limit is ${MAX_NESTING} levels`);
    if (++objects % OBJECTS_PER_MEMORY_CHECK === 0) source.checkMemory();
    add(container, line, column);
    open.push(container);
  };
  const onError = (code: ParseErrorCode, offset: number, _length: number, line: number, column: number): void => {
    const problem = jsonc.printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
    const near = text.slice(offset, offset + 24).split(/[\r\n]/)[0];
    refuse(line, column, `not valid JSON (${problem.toLowerCase()} at ${near ? show(near) : 'the end of the file'})`);
  };
  jsonc.visit(
    text,
    {
      onObjectBegin: (_offset, _length, line, column) => begin(Object.create(null), line, column),
      onArrayBegin: (_offset, _length, line, column) => begin([], line, column),
      onObjectProperty: (name) => void (key = name),
      onLiteralValue: (value, _offset, _length, line, column) => add(value, line, column),
      onObjectEnd: () => void open.pop(),
      onArrayEnd: () => void open.pop(),
      onError,
    },
    { allowTrailingComma: true },
  );
  return top[0];
}

/** Parses JSON as people write it: comments, trailing commas and pasted no-break spaces are fine. */
export function parseJson(source: Source, text: string, maxItems: number = MAX_ITEMS): unknown {
  // Some files from Windows end in Ctrl-Z.
  const clean = text
    .replace(/^\uFEFF+/, '')
    .replace(/\p{Cc}\s*$/u, '')
    .replace(/[\u00a0\u3000]/g, ' ');
  if (clean.trim() === '') throw source.refuse('the file is empty', UNREADABLE);
  return parseStrict(clean) ?? parseLenient(source, clean, maxItems);
}

/** It refuses too many lines before it has made a string of each. */
export function linesOf(source: Source, text: string): string[] {
  const lines = text.split(/\r{0,8}\n|\r/, MAX_LINES + 1);
  if (lines.length > MAX_LINES) throw source.refuse(`it has too many lines: the limit is ${MAX_LINES}`);
  const long = lines.findIndex(({ length }) => length > MAX_LINE_LENGTH);
  if (long >= 0) throw source.refuse(`line ${long + 1} is too long: the limit is ${MAX_LINE_LENGTH} characters`);
  return lines;
}

export function readText(source: Source, path: string, maxBytes: number): string {
  return decode(source, readBytes(source, path, maxBytes));
}

export function readJson(source: Source, path: string, maxBytes: number): unknown {
  return parseJson(source, readText(source, path, maxBytes));
}
