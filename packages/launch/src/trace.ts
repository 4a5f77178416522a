// Writes files in Chrome's trace-event format, of a job or of a simulation. Only one rank's spans are held at a time.
import type { SimulatedStep } from '@hccl/model';
import type { TraceRecord } from '@hccl/settings';
import { firstIndex, groupBy, hash52, sum } from '@hccl/base';
import { isCompute, roundedUs, titleOfOp } from '@hccl/workload';
import type { LocalJob } from './local-job.js';

type Span = Omit<TraceRecord, 'category'> & { category: TraceRecord['category'] | 'step' };

const TRACKS = { call: 'calls', step: 'steps', kernel: 'kernels', copy: 'copies', send: 'sends', recv: 'receives' };
const LANES_PER_TRACK = 1000;
const EVENTS_PER_PIECE = 10_000;
/** Perfetto slows down beyond this. */
const MAX_SIMULATED_EVENTS = 1_000_000;

const processNamed = (pid: number): object => ({
  ph: 'M',
  name: 'process_name',
  pid,
  tid: 0,
  args: { name: `rank ${pid}` },
});
const threadNamed = (pid: number, tid: number, name: string): object => ({
  ph: 'M',
  name: 'thread_name',
  pid,
  tid,
  args: { name },
});

/** Gives the file's text in pieces. `eventsOf` is asked for each rank in turn. */
function* textOf<T>(ranks: T[], eventsOf: (rank: T) => object[]): Generator<string> {
  let separator = '';
  yield '{"displayTimeUnit":"ms","traceEvents":[';
  for (const rank of ranks) {
    const events = eventsOf(rank);
    for (let at = 0; at < events.length; at += EVENTS_PER_PIECE) {
      yield separator + JSON.stringify(events.slice(at, at + EVENTS_PER_PIECE)).slice(1, -1);
      separator = ',';
    }
  }
  yield ']}';
}

/** A step lasts from its first chunk to its last. */
function stepsOf(records: Span[]): Span[] {
  const chunks = records.filter((record) => record.step !== undefined);
  return groupBy(chunks, ({ call, step }) => `${call} ${step}`).map((group) => ({
    category: 'step',
    name: `step ${group[0].step}`,
    start: group.reduce((first, { start }) => Math.min(first, start), Infinity),
    end: group.reduce((last, { end }) => Math.max(last, end), -Infinity),
  }));
}

/** Numbers the chunks that were seen at both ends. Only those get an arrow. */
class Arrows {
  /** A digest for each end that was seen, in order. */
  private readonly ends: Float64Array;

  constructor(byRank: Float64Array[]) {
    this.ends = new Float64Array(sum(byRank.map(({ length }) => length)));
    let at = 0;
    for (const digests of byRank) {
      this.ends.set(digests, at);
      at += digests.length;
    }
    this.ends.sort();
  }

  idOf(arrow: string): number | undefined {
    const digest = hash52(arrow);
    const at = firstIndex(this.ends, (each) => each >= digest);
    return this.ends[at + 1] === digest && this.ends[at + 2] !== digest ? at + 1 : undefined;
  }
}

function eventsOf(pid: number, spans: Span[], origin: number, arrows: Arrows): object[] {
  const events: object[] = [processNamed(pid)];
  const microseconds = (ms: number): number => Math.round((ms - origin) * 1000);
  Object.entries(TRACKS).forEach(([category, track], index) => {
    // Spans on one thread must nest, so those that overlap go to lanes of their own.
    const laneEnds: number[] = [];
    for (const { name, start, end, args, arrow } of spans
      .filter((span) => span.category === category)
      .sort((a, b) => a.start - b.start)) {
      const ts = microseconds(start);
      const dur = Math.max(1, microseconds(end) - ts);
      const free = laneEnds.findIndex((laneEnd) => laneEnd <= ts);
      const lane = free < 0 ? laneEnds.length : free;
      const place = { pid, tid: (index + 1) * LANES_PER_TRACK + lane };
      if (free < 0) events.push(threadNamed(pid, place.tid, track));
      laneEnds[lane] = ts + dur;
      events.push({ ph: 'X', cat: category, name, ...place, ts, dur, args });
      const id = arrow === undefined ? undefined : arrows.idOf(arrow);
      if (id !== undefined)
        events.push({
          ...(category === 'send' ? { ph: 's' } : { ph: 'f', bp: 'e' }),
          cat: 'chunk',
          name: 'chunk',
          id,
          ...place,
          ts,
        });
    }
  });
  return events;
}

/** Undefined if no rank has traced anything. */
export function traceOfJob({ processes }: LocalJob): Iterable<string> | undefined {
  let origin = Infinity;
  const traced = processes.flatMap(({ rank, reportFile }) => {
    const records = reportFile.all('trace').flat();
    for (const { start } of records) origin = Math.min(origin, start);
    const digests = Float64Array.from(records.flatMap(({ arrow }) => (arrow === undefined ? [] : hash52(arrow))));
    return records.length > 0 ? { rank, reportFile, digests } : [];
  });
  if (traced.length === 0) return undefined;
  const arrows = new Arrows(traced.map(({ digests }) => digests));
  return textOf(traced, ({ rank, reportFile }) => {
    const records = reportFile.all('trace').flat();
    return eventsOf(rank, [...records, ...stepsOf(records)], origin, arrows);
  });
}

/** Each stream of a rank is a thread. The ranks beyond the limit are left out, which `note` is told. */
export function traceOfStep(step: SimulatedStep, note: (text: string) => void): Iterable<string> {
  let count = 0;
  return textOf([...step.ranks.entries()], ([pid, { lanes }]) => {
    if (count >= MAX_SIMULATED_EVENTS) return [];
    const streams = [...lanes.keys()];
    const spans = step.spansOf(pid).map(({ op, index, stream, startMs, endMs }) => {
      const ts = roundedUs(1000 * startMs);
      const dur = roundedUs(roundedUs(1000 * endMs) - ts);
      const cat = isCompute(op) ? 'compute' : 'call';
      return { ph: 'X', cat, name: titleOfOp(op), pid, tid: streams.indexOf(stream), ts, dur, args: { op: index } };
    });
    count += 1 + streams.length + spans.length;
    if (count >= MAX_SIMULATED_EVENTS && pid + 1 < step.ranks.length)
      note(`the trace holds only ranks 0 to ${pid}, as its limit is ${MAX_SIMULATED_EVENTS} events`);
    return [processNamed(pid), ...streams.map((name, tid) => threadNamed(pid, tid, name)), ...spans];
  });
}
