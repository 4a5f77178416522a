// Merges the ranks' trace records into one file in Chrome's trace-event format.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { groupBy, type TraceRecord } from '@hccl/cluster';

type Span = Omit<TraceRecord, 'category'> & { category: TraceRecord['category'] | 'step' };

const TRACKS = { call: 'calls', step: 'steps', kernel: 'kernels', copy: 'copies', send: 'sends', recv: 'receives' };
const LANES_PER_TRACK = 1000;

function readRecords(file: string): Span[] {
  // A rank that was killed may have left half a line.
  return readFileSync(file, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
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

function eventsOf(pid: number, spans: Span[], origin: number, arrows: Map<string, number>): object[] {
  const events: object[] = [{ ph: 'M', name: 'process_name', pid, tid: 0, args: { name: `rank ${pid}` } }];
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
      if (free < 0) events.push({ ph: 'M', name: 'thread_name', ...place, args: { name: track } });
      laneEnds[lane] = ts + dur;
      events.push({ ph: 'X', cat: category, name, ...place, ts, dur, args });
      const id = arrow === undefined ? undefined : arrows.get(arrow);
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

export function mergeTrace(directory: string): string {
  const files = readdirSync(directory).filter((name) => /^\d+\.jsonl$/.test(name));
  const ranks = files
    .map((name) => ({ rank: parseInt(name), records: readRecords(join(directory, name)) }))
    .sort((a, b) => a.rank - b.rank);
  const all = ranks.flatMap(({ records }) => records);
  const origin = all.reduce((first, { start }) => Math.min(first, start), Infinity);
  // Only a chunk that was seen at both ends gets an arrow.
  const pairs = groupBy(
    all.filter(({ arrow }) => arrow),
    ({ arrow }) => arrow,
  ).filter((ends) => ends.length === 2);
  const arrows = new Map(pairs.map(([{ arrow }], i) => [arrow!, i + 1]));
  const traceEvents = ranks.flatMap(({ rank, records }) =>
    eventsOf(rank, [...records, ...stepsOf(records)], origin, arrows),
  );
  return JSON.stringify({ displayTimeUnit: 'ms', traceEvents });
}
