// A compute worker: loads users' kernels, and runs the batches of blocks that it is given.
import { types } from 'node:util';
import { parentPort, workerData } from 'node:worker_threads';
import { importModule, messageOf } from '@hccl/base';
import { unpackArguments } from '@hccl/device';
import { type Kernel, runBlocks } from './block-runner.js';
import type { Batch } from './compute-pool.js';

const modules = new Map<string, Record<string, unknown>>();

async function kernelOf({ url, exportName }: Batch): Promise<Kernel> {
  if (!modules.has(url)) modules.set(url, await importModule(url));
  const exported = modules.get(url)!;
  // Node finds the names that a CommonJS module exports only where it assigns them plainly.
  const kernel = exported[exportName] ?? { __proto__: null, ...Object(exported.default) }[exportName];
  if (typeof kernel !== 'function') throw new Error(`${url} exports no function named ${exportName}`);
  if (types.isAsyncFunction(kernel))
    throw new Error('a kernel cannot be async; for a barrier, make it a generator and yield');
  return kernel as Kernel;
}

/** The first line of an error's stack that is in the kernel's module. */
function placeOf(error: unknown, { url }: Batch): string | undefined {
  const lines = error instanceof Error ? (error.stack ?? '').split('\n') : [];
  return lines.find((line) => /^\s+at /.test(line) && line.includes(new URL(url).pathname));
}

parentPort!.on('message', async (batch: Batch) => {
  try {
    const args = unpackArguments(batch.args, (workerData as WebAssembly.Memory).buffer);
    runBlocks(await kernelOf(batch), batch, args);
    parentPort!.postMessage(null);
  } catch (error) {
    const place = placeOf(error, batch);
    parentPort!.postMessage(place ? `${messageOf(error)}\n${place}` : messageOf(error));
  }
});
