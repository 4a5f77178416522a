// Divides SimAI's rows, which are all that one stage does in a step, into micro-batches and virtual stages.
import { range } from '@hccl/base';
import { isCompute } from '../workload.js';
import type { StagePattern, Work } from './stages.js';

/** Rows outside the repeated ones, such as the optimizer's, are few. This bounds the search for them. */
const MAX_OTHER_ROWS = 64;

export interface LayerWork {
  /** Equal for the same row of each micro-batch, even where its times differ. */
  kind: string;
  forward: Work[];
  backward: Work[];
}

export const forwardOf = (layers: LayerWork[]): Work[] => layers.flatMap(({ forward }) => forward);
export const backwardOf = (layers: LayerWork[]): Work[] => layers.toReversed().flatMap(({ backward }) => backward);

/** The longest run of rows that comes `times` times in a row. */
function findRepeat(layers: LayerWork[], times: number): { start: number; length: number } | undefined {
  if (times === 1) return { start: 0, length: layers.length };
  const shortest = Math.max(1, (layers.length - MAX_OTHER_ROWS) / times);
  for (let length = Math.floor(layers.length / times); length >= shortest; length--)
    for (let start = 0, at = 0; at + length < layers.length; at++) {
      if (layers[at].kind !== layers[at + length].kind) start = at + 1;
      else if (at + 1 - start === (times - 1) * length) return { start, length };
    }
  return undefined;
}

/** Each chunk has one of the model's layers, or where those differ an equal number of rows. */
function chunksOf(layers: LayerWork[], chunks: number): LayerWork[][] {
  const { start, length } = findRepeat(layers, chunks) ?? { start: 0, length: layers.length / chunks };
  const edge = (chunk: number): number => (chunk === 0 ? 0 : Math.round(start + chunk * length));
  return range(chunks).map((chunk) => layers.slice(edge(chunk), chunk < chunks - 1 ? edge(chunk + 1) : undefined));
}

/** What one micro-batch does of a row that is written for the whole step. Gradients are reduced only once. */
function shareOf({ kind, forward, backward }: LayerWork, microBatches: number): LayerWork {
  const share = ({ op, ...rest }: Work): Work => ({
    ...rest,
    op: isCompute(op)
      ? { ...op, computeUs: (op.computeUs as number) / microBatches }
      : { ...op, bytes: Math.ceil(op.bytes! / microBatches) },
  });
  return { kind, forward: forward.map(share), backward: backward.filter(({ stream }) => !stream).map(share) };
}

export function pipelineOf(
  layers: LayerWork[],
  { pp, ga, vpp, sendBytes }: Record<'pp' | 'ga' | 'vpp' | 'sendBytes', number>,
): { pattern: StagePattern; assumptions: string[] } {
  const repeat = findRepeat(layers, ga);
  const { start = 0, length = layers.length } = repeat ?? {};
  const chunks = ga % pp === 0 ? Math.min(vpp, length) : 1;
  const [head, tail] = [layers.slice(0, start), layers.slice(start + ga * length)];
  const batches = repeat
    ? range(ga).map((batch) => layers.slice(start + batch * length, start + (batch + 1) * length))
    : [layers.map((layer) => shareOf(layer, ga))];
  const chunked = batches.map((batch) => chunksOf(batch, chunks));
  const passesOf = (workOf: typeof forwardOf): Work[][][] => {
    const passes = chunked.map((batch) => batch.map(workOf));
    return range(ga).map((batch) => passes[batch % passes.length]);
  };
  const pattern = {
    stages: pp,
    microBatches: ga,
    chunks,
    before: forwardOf(head),
    passes: {
      forward: passesOf(forwardOf),
      backward: backwardOf(layers).length > 0 ? passesOf(backwardOf) : undefined,
    },
    after: repeat
      ? [...forwardOf(tail), ...backwardOf([...head, ...tail])]
      : backwardOf(layers).filter(({ stream }) => stream),
    sendBytes,
  };
  const schedule = chunks > 1 ? `the interleaved 1F1B schedule of ${chunks} virtual stages` : 'the 1F1B schedule';
  const assumptions = [
    `Each of its ${pp} stages runs all the rows, as ${ga} micro-batch${ga > 1 ? 'es' : ''} in ${schedule}.`,
    ...(ga % pp !== 0 && vpp > 1 ? ['Its vpp is not used, as interleaving needs a ga that is a multiple of pp.'] : []),
    ...(repeat ? [] : [`Its rows do not repeat ${ga} times, so each micro-batch has an equal share of every row.`]),
    ...(sendBytes > 0 ? [] : ['The file has no pp_comm, so the sends between its stages are empty.']),
  ];
  return { pattern, assumptions };
}
