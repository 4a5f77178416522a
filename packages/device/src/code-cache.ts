// Runs a CommonJS bundle with the code that V8 compiled for it in an earlier process. Compiling is a quarter of the start
// of a device thread, and Node's own compile cache needs Node 22.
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

/** V8 compares only the length of the source. So a file begins with a copy of it, and the code follows. */
function readCode(file: string, source: Buffer): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, 'r');
    // The folder may have been swapped since it was checked.
    if (!isPrivate(fstatSync(descriptor))) return undefined;
    const bytes = readFileSync(descriptor);
    return source.equals(bytes.subarray(0, source.length)) ? bytes.subarray(source.length) : undefined;
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** V8 does not check the code for damage, so it must be whole on the disk before it gets its name. */
function writeCode(file: string, source: Buffer, script: Script): void {
  const draft = `${file}.${process.pid}.${threadId}`;
  try {
    writeFileSync(draft, Buffer.concat([source, script.createCachedData()]), { flag: 'wx', mode: 0o600, flush: true });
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
