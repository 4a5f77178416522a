import type { ErrorRecord } from '@hccl/base';
import { Bundle } from './calls/bundle.js';
import { Call } from './calls/call.js';
import type { SpanObserver } from './loop/copy.js';
import type { Extension, Processor } from './loop/event-loop.js';
import { MarkOp } from './loop/op-graph.js';
import { Services } from './services.js';

/** Adds calls and the services to the device thread. */
export function createEngine(processor: Processor): Extension {
  const services = new Services(processor);
  const observe: SpanObserver = (category, name, start) => services.jobs[0]?.tracer?.span(category, name, start);
  let calls = 0;

  function call(fields: Float64Array, at: number): void {
    const { graph } = processor;
    // V8 boxes what comes out of a Float64Array, unless it is seen to be whole.
    const id = Math.trunc(fields[at + 1]);
    const after = Math.trunc(fields[at + 2]);
    const known = services.programs.get(Math.trunc(fields[at + 3]));
    const bundle = services.nextBundle && new Bundle(services.nextBundle, graph, processor.kernels);
    services.nextBundle = undefined;
    if (!known) {
      const orphan = new MarkOp(id, false);
      const error: ErrorRecord = { code: 'HCCL_E_REMOTE', message: 'the communicator was aborted', fatal: true };
      graph.add(orphan, after);
      bundle?.fail(error);
      return graph.reject(orphan, error, false);
    }
    const op = new Call(
      id,
      known.job,
      known.comm,
      known.program,
      fields[at + 4],
      fields[at + 5],
      fields[at + 6],
      Math.trunc(fields[at + 7]),
    );
    op.bundle = bundle;
    if (services.traps.size > 0) op.trap = services.traps.get(++calls);
    graph.add(op, after);
    if (known.comm.failure) op.cancel();
  }

  let crash: string | undefined;
  process.on('uncaughtExceptionMonitor', (error) => (crash ??= error?.stack ?? String(error)));
  process.on('exit', (code) => {
    for (const job of services.jobs) job.reportCrash(crash ?? `it exited with status ${code}`);
  });

  return { call, observe, services };
}
