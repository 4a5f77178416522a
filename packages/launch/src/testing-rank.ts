// The program of each rank that `startRanks` starts.
import { badArgument, Deferred, didYouMean, HcclError, importModule, messageOf, show, toRecord } from '@hccl/base';
import { deserialise, init, processAdapter, serialise } from '@hccl/runtime';
import { compileInline, explainCapture } from './inline-function.js';
import type { FromRank, Program, Start, Thrown, ToRank } from './testing-protocol.js';

const tell = (message: FromRank): Promise<unknown> => new Promise((resolve) => process.send!(message, resolve));

function describe(error: unknown): Thrown {
  const { name = 'Error', stack } = error instanceof Error ? error : ({} as Partial<Error>);
  return { name, message: messageOf(error), stack, record: error instanceof HcclError ? toRecord(error) : undefined };
}

async function load(program: Program): Promise<(...args: unknown[]) => unknown> {
  if ('source' in program) return compileInline(program.source, program.file) as (...args: unknown[]) => unknown;
  const { module, exportName } = program;
  const exported = await importModule(module);
  if (typeof exported[exportName] === 'function') return exported[exportName] as (...args: unknown[]) => unknown;
  const names = Object.keys(exported).filter((name) => typeof exported[name] === 'function');
  const which = exportName === 'default' ? 'default export' : `export ${show(exportName)}`;
  const others =
    names.length > 0 ? `; the option export may name ${names.join(', ')}${didYouMean(exportName, names)}` : '';
  throw badArgument(`${module} has no ${which} that is a function${others}`);
}

const adapter = processAdapter();
const started = new Deferred<Start>();
process.on('message', async (message: ToRank) => {
  if (message.type === 'start') return started.resolve(message);
  await (message.type === 'cut' ? adapter.cut(message.rank) : adapter.throttle(message.override));
  await tell({ type: 'changed', id: message.id });
});
const start = await started.promise;
process.channel!.unref();

try {
  const main = await load(start.program);
  for (const { call, signal } of start.traps) adapter.trap(call, signal);
  const comm = await init(start.settings);
  const value: unknown = await main(comm, deserialise(start.args));
  await comm.destroy();
  await tell({ type: 'returned', value: serialise('the result', value) });
} catch (error) {
  await tell({ type: 'threw', error: describe(explainCapture(error)) });
  process.exitCode = 1;
}
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
);
process.exit();
