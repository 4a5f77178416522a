// The program of each rank that `startRanks` starts.
import { once } from 'node:events';
import { badArgument, HcclError, importModule, messageOf, toRecord } from '@hccl/base';
import { type Communicator, init, processAdapter } from '@hccl/runtime';
import type { FromRank, Thrown, ToRank } from './testing-protocol.js';

const tell = (message: FromRank): Promise<unknown> => new Promise((resolve) => process.send!(message, resolve));

function describe(error: unknown): Thrown {
  const { name = 'Error', stack } = error instanceof Error ? error : ({} as Partial<Error>);
  return { name, message: messageOf(error), stack, record: error instanceof HcclError ? toRecord(error) : undefined };
}

const adapter = processAdapter();
const [start] = (await once(process, 'message')) as [ToRank & { type: 'start' }];
process.on('message', async (message: ToRank) => {
  if (message.type !== 'cut') return;
  await adapter.cut(message.rank);
  await tell({ type: 'cut' });
});
process.channel!.unref();

let comm: Communicator | undefined;
try {
  const main = (await importModule(start.module)).default;
  if (typeof main !== 'function') throw badArgument(`${start.module} has no default export that is a function`);
  for (const { call, signal } of start.traps) adapter.trap(call, signal);
  comm = await init(start.settings);
  const value: unknown = await main(comm, start.args);
  await comm.destroy();
  // `send` throws for a value that cannot be cloned, such as a function.
  await tell({ type: 'returned', value });
} catch (error) {
  await tell({ type: 'threw', error: describe(error) });
  process.exitCode = 1;
}
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
);
process.exit();
