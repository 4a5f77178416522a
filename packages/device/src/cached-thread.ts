// Threads whose bundle runs from the code cache. One that found none saves its code when the process ends well, as it has
// by then compiled all that a job needs. Node gives a worker no notice of that end, so the thread's owner does.
import { fileURLToPath } from 'node:url';
import { parentPort, type Worker, workerData, type WorkerOptions } from 'node:worker_threads';
import { ownFile } from '@hccl/base';
import { runCached } from './code-cache.js';
import { startThread } from './threads.js';

interface CachedThreadData {
  bundle: string;
  /** One word, which is 1 while the thread has code to save. */
  unsaved: Int32Array;
}

/** A busy thread or a slow disk must not hold up the exit for long. */
const SAVE_MS = 500;

export function startCachedThread(bundle: URL, options: WorkerOptions): Worker {
  const unsaved = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const own: CachedThreadData = { bundle: fileURLToPath(bundle), unsaved };
  const worker = startThread(ownFile('cached-thread.cjs'), {
    ...options,
    workerData: { ...options.workerData, ...own },
  });
  const save = (code: number): void => {
    if (code !== 0 || Atomics.load(unsaved, 0) === 0) return;
    worker.postMessage('save');
    Atomics.wait(unsaved, 0, 1, SAVE_MS);
  };
  process.on('exit', save);
  return worker.on('exit', () => process.off('exit', save));
}

/** All that the new thread does. */
export function runCachedThread(): void {
  const { bundle, unsaved } = workerData as CachedThreadData;
  const save = runCached(bundle);
  if (!save) return;
  Atomics.store(unsaved, 0, 1);
  parentPort!.once('message', () => {
    save();
    Atomics.store(unsaved, 0, 0);
    Atomics.notify(unsaved, 0);
  });
}
