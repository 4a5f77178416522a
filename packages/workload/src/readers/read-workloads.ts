// Reads workload files of any kind that we know, packed with gzip or not. The kind is told by how the text begins.
import { createReadStream, statSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { encodingOf, Source } from '@hccl/files';
import { formatBytes, ignore, KIB, messageOf, plural, systemCode } from '@hccl/base';
import { parseWorkload } from '../workload-file.js';
import { MAX_TEXT_BYTES } from '../workload-schema.js';
import type { Workload } from '../workload.js';
import { isAicb, readAicb } from './aicb.js';
import { isKineto } from './kineto/file.js';
import { readKineto } from './kineto/read-kineto.js';
import { isSimai, readSimai } from './simai.js';
import type { RankTrace } from './trace/rank-trace.js';
import { workloadOfTraces } from './trace/workload-of-traces.js';

const HEAD_CHARACTERS = 64 * KIB;

const ASCEND_REFUSAL =
  "this is Ascend's communication.json, which has no counts, types or members, and so cannot be replayed";
const UNKNOWN_REFUSAL = "this is not a workload of ours, a PyTorch profiler trace, AICB's CSV or SimAI's text";

export interface NamedWorkload {
  name: string;
  workload: Workload;
}

async function* bytesOfFile(source: Source, path: string): AsyncGenerator<Buffer> {
  try {
    if (!statSync(path).isFile()) throw new Error('this is not a plain file');
    const [first, second] = (await createReadStream(path, { end: 1 }).toArray())[0] ?? [];
    const isPacked = first === 0x1f && second === 0x8b;
    yield* isPacked ? pipeline(createReadStream(path), createGunzip(), ignore) : createReadStream(path);
  } catch (error) {
    throw source.refuse(systemCode(error) === 'ENOENT' ? 'no such file' : `it cannot be read: ${messageOf(error)}`);
  }
}

async function* textOfFile(source: Source, path: string): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  for await (const bytes of bytesOfFile(source, path)) {
    decoder ??= new TextDecoder(encodingOf(source, bytes));
    yield decoder.decode(bytes, { stream: true });
  }
}

/** At least the first `length` characters, if there are as many. */
async function readUpTo(source: Source, path: string, length: number): Promise<string> {
  let text = '';
  for await (const piece of textOfFile(source, path)) if ((text += piece).length >= length) break;
  return text;
}

async function readOther(
  source: Source,
  path: string,
  head: string,
  clusterRanks: number | undefined,
): Promise<Workload> {
  if (/"Communication (Time|Bandwidth) Info"/.test(head)) throw source.refuse(ASCEND_REFUSAL);
  const isOurs = /^\s*($|[{/])/.test(head);
  if (!isOurs && !isAicb(head) && !isSimai(head)) throw source.refuse(UNKNOWN_REFUSAL);
  const text = await readUpTo(source, path, MAX_TEXT_BYTES + 1);
  if (text.length > MAX_TEXT_BYTES)
    throw source.refuse(`the file is too large: the limit is ${formatBytes(MAX_TEXT_BYTES)}`);
  if (isOurs) return parseWorkload(source, text);
  return (isAicb(head) ? readAicb : readSimai)(source, text, clusterRanks);
}

/** Traces are the ranks of one workload, and any other file, or an object in our form, is one by itself. `clusterRanks` is for files that do not say. */
export async function readWorkloads(
  inputs: readonly (string | object)[],
  clusterRanks: number | undefined,
): Promise<NamedWorkload[]> {
  const workloads: NamedWorkload[] = [];
  const traces: RankTrace[] = [];
  for (const [i, path] of inputs.entries()) {
    if (typeof path === 'object') {
      const name = `workloads[${i}]`;
      workloads.push({ name, workload: parseWorkload(new Source(name), JSON.stringify(path)) });
      continue;
    }
    const source = new Source('workload', path);
    const head = await readUpTo(source, path, HEAD_CHARACTERS);
    if (isKineto(head)) traces.push(await readKineto(source, textOfFile(source, path), clusterRanks));
    else workloads.push({ name: path, workload: await readOther(source, path, head, clusterRanks) });
  }
  if (traces.length === 0) return workloads;
  const name = `${traces[0].source.path}${traces.length > 1 ? ` and ${plural(traces.length - 1, 'more trace')}` : ''}`;
  return [...workloads, { name, workload: workloadOfTraces(new Source('workload', name), traces) }];
}
