// Reads one rank's PyTorch profiler trace as a stream, and keeps only its GPU kernels.
import { JSONParser, TokenType } from '@streamparser/json';
import * as v from 'valibot';
import { anyList, label, openObject, readFields, type Source, whole } from '@hccl/files';
import { formatBytes, HcclError, messageOf, MIB, show } from '@hccl/base';
import { MAX_WRITTEN_OPS } from '../../workload-schema.js';

const MAX_KERNELS = 10_000_000;
const MAX_NESTING = 64;
/** The parser holds all that it has not handed over, which is anything but small events. */
const MAX_HELD_CHARACTERS = 64 * MIB;

/** Times are in microseconds. `launch` grows in the order in which the host launched the kernels. */
export interface Kernel {
  start: number;
  end: number;
  launch: number;
}

export interface NcclKernel extends Kernel {
  name: string;
  stream: string;
  args: Record<string, unknown>;
}

export interface KinetoFile {
  source: Source;
  rank: number;
  /** Undefined if the trace does not say. */
  worldSize: number | undefined;
  /** The members of each process group, by its name. */
  processGroups: Map<string, number[]>;
  /** Both are by their starts. */
  computes: Kernel[];
  calls: NcclKernel[];
  /** When the host launched each kernel, by its `launch`. */
  launchTimes: Map<number, number>;
  /** How long each `ProfilerStep` took. */
  steps: number[];
}

const infoSchema = openObject({
  rank: v.optional(whole(0)),
  world_size: v.optional(whole(1)),
  pg_config: v.optional(v.fallback(anyList(openObject({ pg_name: label, ranks: v.optional(anyList(whole(0))) })), [])),
});

/** No schema checks an event, so its fields may hold anything. */
type TraceEvent = Record<string, unknown> & { args?: Record<string, unknown> };

export const isKineto = (head: string): boolean =>
  /"(traceEvents|schemaVersion|deviceProperties|distributedInfo)"\s*:/.test(head);

function addEvent(trace: KinetoFile, { cat, name, tid, ts, dur, args }: TraceEvent): void {
  const category = String(cat).toLowerCase();
  if (category === 'user_annotation' && String(name).startsWith('ProfilerStep#')) trace.steps.push(Number(dur));
  if (/^cuda_(runtime|driver)$/.test(category) && /Launch/.test(String(name)) && trace.launchTimes.size < MAX_KERNELS)
    trace.launchTimes.set(Number(args?.correlation), Number(ts));
  if (category !== 'kernel' || args?.['Collective name'] === 'wait') return;
  const start = Number(ts);
  const kernel = { start, end: start + Number(dur), launch: Number(args?.correlation ?? start) };
  if (!(kernel.end >= start && kernel.end < Infinity))
    throw trace.source.refuse(`the kernel ${show(name)} has no ts or no dur`);
  if (args?.['Collective name'] !== undefined || /^[nr]ccl/i.test(String(name)))
    trace.calls.push({ ...kernel, name: String(name), stream: String(args?.stream ?? tid), args: args ?? {} });
  else trace.computes.push(kernel);
  if (trace.computes.length > MAX_KERNELS || trace.calls.length > MAX_WRITTEN_OPS)
    throw trace.source.refuse(
      `it is past the limit of ${MAX_KERNELS} kernels or ${MAX_WRITTEN_OPS} calls; profile fewer steps`,
    );
}

export async function readKinetoFile(source: Source, text: AsyncIterable<string>): Promise<KinetoFile> {
  const trace: KinetoFile = {
    source,
    rank: 0,
    worldSize: undefined,
    processGroups: new Map(),
    computes: [],
    calls: [],
    launchTimes: new Map(),
    steps: [],
  };
  const parser = new JSONParser({ paths: ['$.traceEvents.*', '$.distributedInfo'], keepStack: false });
  let depth = 0;
  let held = 0;
  let values = 0;
  parser.onToken = ({ token }): void => {
    if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) depth--;
    else if ((token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) && ++depth > MAX_NESTING)
      throw source.refuse(`it is nested too deeply: the limit is ${MAX_NESTING} levels`);
  };
  parser.onValue = ({ value, key }): void => {
    values++;
    if (key !== 'distributedInfo') return addEvent(trace, (value ?? {}) as TraceEvent);
    const { rank = 0, world_size: worldSize, pg_config: groups = [] } = readFields(source, infoSchema, value);
    const listed = groups.filter(({ ranks }) => ranks?.length).map(({ pg_name, ranks }) => [pg_name, ranks!] as const);
    Object.assign(trace, { rank, worldSize, processGroups: new Map(listed) });
  };
  try {
    for await (const piece of text) {
      const before = values;
      parser.write(piece);
      held = values > before ? 0 : held + piece.length;
      if (held > MAX_HELD_CHARACTERS)
        throw source.refuse(`it has over ${formatBytes(MAX_HELD_CHARACTERS)} with no whole event`);
      source.checkMemory();
    }
  } catch (error) {
    throw error instanceof HcclError ? error : source.refuse(`not valid JSON: ${show(messageOf(error))}`);
  }
  if (!parser.isEnded) throw source.refuse('its JSON does not end. Was the file cut off?');
  trace.computes.sort((a, b) => a.start - b.start);
  trace.calls.sort((a, b) => a.start - b.start);
  return trace;
}
