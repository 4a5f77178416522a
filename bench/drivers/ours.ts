// Our side of a race with other libraries.
import type { Communicator } from 'hccl-node';
import { collective, type Mode } from './collectives.js';
import { type Case, obey } from './obey.js';

const BATCH = 500;

/** Queues a batch while the one before it runs, so that the queue neither runs dry nor grows without bound. */
async function backToBack(call: Case['call'], calls: number): Promise<void> {
  let before, last;
  for (let n = 1; n <= calls; n++) {
    last = call();
    if (n % BATCH > 0) continue;
    await before;
    before = last;
  }
  await last;
}

/** Gives the process's peak memory, in KiB. */
export default async function (
  comm: Communicator,
  { port, awaited, ...mode }: Mode & { port: number; awaited?: boolean },
): Promise<number> {
  await obey(comm, port, {
    prepare: (word, bytes) => collective(comm, word, bytes, mode),
    repeat: awaited ? undefined : backToBack,
  });
  return process.resourceUsage().maxRSS;
}
