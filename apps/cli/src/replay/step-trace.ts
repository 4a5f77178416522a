// A simulated step in Chrome's trace-event format: a process for each rank, and a thread for each of its streams.
import { isCompute, roundedUs, titleOfOp, type SimulatedStep } from '@hccl/workload';
import { printNote } from '../tagged-output.js';

/** Perfetto slows down beyond this, so further ranks are left out. */
const MAX_EVENTS = 1_000_000;

export function* traceOfStep(step: SimulatedStep): Generator<string> {
  let count = 0;
  yield '{"displayTimeUnit":"ms","traceEvents":[';
  for (const [pid, { lanes }] of step.ranks.entries()) {
    if (count >= MAX_EVENTS) {
      printNote(`the trace holds only ranks 0 to ${pid - 1}, as its limit is ${MAX_EVENTS} events`);
      break;
    }
    const streams = [...lanes.keys()];
    const events = [
      { ph: 'M', name: 'process_name', pid, tid: 0, args: { name: `rank ${pid}` } },
      ...streams.map((name, tid) => ({ ph: 'M', name: 'thread_name', pid, tid, args: { name } })),
      ...step.spansOf(pid).map(({ op, index, stream, startMs, endMs }) => {
        const ts = roundedUs(1000 * startMs);
        const dur = roundedUs(roundedUs(1000 * endMs) - ts);
        return {
          ph: 'X',
          cat: isCompute(op) ? 'compute' : 'call',
          name: titleOfOp(op),
          pid,
          tid: streams.indexOf(stream),
          ts,
          dur,
          args: { op: index },
        };
      }),
    ];
    count += events.length;
    yield (pid > 0 ? ',' : '') + JSON.stringify(events).slice(1, -1);
  }
  yield ']}';
}
