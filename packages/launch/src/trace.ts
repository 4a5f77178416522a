// Merges the ranks' trace records into one file in Chrome's trace-event format. Only one rank's are held at a time.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { TraceRecord } from '@hccl/settings';
import { ascending, firstIndex, groupBy, hash52, sum } from '@hccl/base';

type Span = Omit<TraceRecord, 'category'> & { category: TraceRecord['category'] | 'step' };

const TRACKS = { call: 'calls', step: 'steps', kernel: 'kernels', copy: 'copies', send: 'sends', recv: 'receives' };
const LANES_PER_TRACK = 1000;
const EVENTS_PER_PIECE = 10_000;

function readRecords(file: string): Span[] {
  return readFileSync(file, 'utf8')
    .split('\n')
    .flatMap((line) => {
      try {
        return JSON.parse(line);
      } catch {
        // A rank that was killed may have left half a line, and its replacement then goes on from there.
        return [];
      }
    });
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

const filesIn = (directory: string): string[] => readdirSync(directory).filter((name) => /^\d+\.jsonl$/.test(name));

export const hasTrace = (directory: string): boolean =>
  filesIn(directory).some((name) => statSync(join(directory, name)).size > 0);

/** Gives the file's text in pieces. */
export function* mergeTrace(directory: string): Generator<string> {
  const ranks = ascending(filesIn(directory).map((name) => parseInt(name)));
  const recordsOf = (rank: number): Span[] => readRecords(join(directory, `${rank}.jsonl`));
  let origin = Infinity;
  const arrows = new Arrows(
    ranks.map((rank) => {
      const records = recordsOf(rank);
      for (const { start } of records) origin = Math.min(origin, start);
      return Float64Array.from(records.flatMap(({ arrow }) => (arrow === undefined ? [] : hash52(arrow))));
    }),
  );
  let separator = '';
  yield '{"displayTimeUnit":"ms","traceEvents":[';
  for (const rank of ranks) {
    const records = recordsOf(rank);
    const events = eventsOf(rank, [...records, ...stepsOf(records)], origin, arrows);
    for (let at = 0; at < events.length; at += EVENTS_PER_PIECE) {
      yield separator + JSON.stringify(events.slice(at, at + EVENTS_PER_PIECE)).slice(1, -1);
      separator = ',';
    }
  }
  yield ']}';
}
