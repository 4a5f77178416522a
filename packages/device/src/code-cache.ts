// Runs a CommonJS bundle with the code that V8 compiled for it in an earlier process. Compiling is a quarter of the start
// of a device thread, and Node's own compile cache needs Node 22.
import { createHash } from 'node:crypto';
import {
  closeSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rm,
  type Stats,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { threadId } from 'node:worker_threads';
import { fingerprint, ignore } from '@hccl/base';

const OTHERS_RIGHTS = 0o077;
const DIGEST_BYTES = 32;

const isPrivate = ({ uid, mode }: Stats): boolean => uid === process.geteuid?.() && (mode & OTHERS_RIGHTS) === 0;

/** Undefined if there is no folder that is this user's alone. */
function cacheFileOf(bundle: string): string | undefined {
  if (!process.geteuid) return undefined;
  const folder = join(tmpdir(), `hccl-node-${process.geteuid()}.cache`);
  try {
    if (!lstatSync(folder, { throwIfNoEntry: false })) mkdirSync(folder, { mode: 0o700 });
    const stats = lstatSync(folder);
    if (!stats.isDirectory() || !isPrivate(stats)) return undefined;
    return join(folder, fingerprint([bundle, process.version, process.arch]));
  } catch {
    return undefined;
  }
}

/** V8 compares only the length of the source, and crashes on damaged code. So a file begins with a digest of both. */
const digestOf = (source: Buffer, code: Buffer): Buffer => createHash('sha256').update(source).update(code).digest();

function readCode(file: string, source: Buffer): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, 'r');
    // The folder may have been swapped since it was checked.
    if (!isPrivate(fstatSync(descriptor))) return undefined;
    const bytes = readFileSync(descriptor);
    const code = bytes.subarray(DIGEST_BYTES);
    return digestOf(source, code).equals(bytes.subarray(0, DIGEST_BYTES)) ? code : undefined;
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function writeCode(file: string, source: Buffer, script: Script): void {
  const draft = `${file}.${process.pid}.${threadId}`;
  try {
    const code = script.createCachedData();
    writeFileSync(draft, Buffer.concat([digestOf(source, code), code]), { flag: 'wx', mode: 0o600 });
    renameSync(draft, file);
  } catch {
    // A full or read-only disk only makes the next start slower.
    rm(draft, ignore);
  }
}

/** If the code was not in the cache, this gives a function that saves all that has been compiled by the time it is called. */
export function runCached(bundle: string): (() => void) | undefined {
  const require = createRequire(bundle);
  const { NODE_DISABLE_COMPILE_CACHE, NODE_V8_COVERAGE } = process.env;
  // Source maps and coverage know only the modules that Node has loaded itself.
  const isWanted = !process.sourceMapsEnabled && !NODE_V8_COVERAGE && !NODE_DISABLE_COMPILE_CACHE;
  const file = isWanted ? cacheFileOf(bundle) : undefined;
  if (file === undefined) return void require(bundle);
  const source = readFileSync(bundle);
  const cachedData = readCode(file, source);
  const script = new Script(`(function (require, __filename) {${source}\n})`, { filename: bundle, cachedData });
  script.runInThisContext()(require, bundle);
  return cachedData && !script.cachedDataRejected ? undefined : (): void => writeCode(file, source, script);
}
