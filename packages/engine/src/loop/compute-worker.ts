// A compute worker: runs blocks of users' kernels, one logical thread after another.
import { types } from 'node:util';
import { parentPort, workerData } from 'node:worker_threads';
import { importModule, messageOf } from '@hccl/base';
import { type KernelThread, unpackArguments } from '@hccl/device';
import type { Batch } from './compute-pool.js';

type Kernel = (thread: KernelThread, ...args: unknown[]) => unknown;

const modules = new Map<string, Record<string, unknown>>();

async function kernelOf({ url, exportName }: Batch): Promise<Kernel> {
  if (!modules.has(url)) modules.set(url, await importModule(url));
  const kernel = modules.get(url)![exportName];
  if (typeof kernel !== 'function') throw new Error(`${url} exports no function named ${exportName}`);
  if (types.isAsyncFunction(kernel))
    throw new Error('a kernel cannot be async; for a barrier, make it a generator and yield');
  return kernel as Kernel;
}

/** Every thread runs to its next `yield` before any goes past it. One that has returned no longer takes part. */
function runWithBarriers(kernel: Kernel, block: KernelThread, args: unknown[]): void {
  let threads = Array.from(
    { length: block.blockSize },
    (_, threadId) => kernel({ ...block, threadId }, ...args) as Generator,
  );
  while (threads.length > 0) threads = threads.filter((thread) => !thread.next().done);
}

function runBatch(kernel: Kernel, { firstBlock, endBlock, grid, block, sharedBytes, args }: Batch): void {
  const shared = new Uint8Array(sharedBytes);
  const hasBarriers = types.isGeneratorFunction(kernel);
  // One object serves all threads, which saves an allocation for each.
  const thread: KernelThread = { blockId: 0, threadId: 0, blockSize: block, gridSize: grid, shared: shared.buffer };
  const run = kernel.bind(undefined, thread, ...args);
  for (let blockId = firstBlock; blockId < endBlock; blockId++) {
    thread.blockId = blockId;
    if (sharedBytes > 0) shared.fill(0);
    if (hasBarriers) runWithBarriers(kernel, thread, args);
    else {
      for (let threadId = 0; threadId < block; threadId++) {
        thread.threadId = threadId;
        run();
      }
    }
  }
}

/** The first line of an error's stack that is in the kernel's module. */
function placeOf(error: unknown, { url }: Batch): string | undefined {
  const lines = error instanceof Error ? (error.stack ?? '').split('\n') : [];
  return lines.find((line) => /^\s+at /.test(line) && line.includes(new URL(url).pathname));
}

parentPort!.on('message', async (batch: Batch) => {
  try {
    const args = unpackArguments(batch.args, (workerData as WebAssembly.Memory).buffer);
    runBatch(await kernelOf(batch), { ...batch, args });
    parentPort!.postMessage(null);
  } catch (error) {
    const place = placeOf(error, batch);
    parentPort!.postMessage(place ? `${messageOf(error)}\n${place}` : messageOf(error));
  }
});
