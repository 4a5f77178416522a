// Starts the device thread and the compute workers.
import { Worker, type WorkerOptions } from 'node:worker_threads';
import { addressSpaceLeft, outOfAddressSpace, THREAD_BYTES } from './address-space.js';

/** V8's default is 512 MiB of address space for each thread. */
const SMALL_CODE_RANGE_MIB = 32;
/** An option that loads a module, with its value, which may be in double quotes. */
const PRELOAD =
  /(?<=^|\s)(?:-r|--require|--import|--loader|--experimental[-_]loader)[=\s]+(?:"(?:\\.|[^"\\])*"|[^\s"])+/g;

/** As it was before a TypeScript script's loader turned it on, which is for the script's own files. */
const WANTS_SOURCE_MAPS = process.sourceMapsEnabled;

/** A preload is meant to run once in a process. Yarn's is the exception, as no package can be found without it. */
const withoutPreloads = (options: string): string =>
  options.replace(PRELOAD, (preload) => (preload.includes('.pnp.') ? preload : ''));

/** Starts one of our own threads, without the preloads, loaders and inspectors of the user's program. */
export function startThread(script: URL, options: WorkerOptions): Worker {
  const room = addressSpaceLeft();
  if (room < THREAD_BYTES) throw outOfAddressSpace('there is no room for another thread');
  const { NODE_OPTIONS } = process.env;
  return new Worker(script, {
    execArgv: WANTS_SOURCE_MAPS ? ['--enable-source-maps'] : [],
    ...options,
    env: { ...process.env, ...(NODE_OPTIONS && { NODE_OPTIONS: withoutPreloads(NODE_OPTIONS) }) },
    resourceLimits: { ...options.resourceLimits, ...(room < Infinity && { codeRangeSizeMb: SMALL_CODE_RANGE_MIB }) },
  });
}
