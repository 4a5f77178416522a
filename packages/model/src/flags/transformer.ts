// The flags of `hccl workload new`: a transformer's sizes, and how it is trained.
import { badArgument, formatBytes, KIB, MIB, show } from '@hccl/base';
import { GRID_AXES, MAX_WORKLOAD_RANKS, MODELS, type Training, type Transformer } from '@hccl/workload';
import { text, toggle, type Flags, type FlagTable } from './flags.js';

const DEFAULT_BUCKET_BYTES = 256 * MIB;
const DEFAULT_TFLOPS = 150;
/** Enough to keep a pipeline's bubble to a fifth of a step. */
const MICRO_BATCHES_PER_STAGE = 4;

/** For a model that is given only by its sizes. */
const HEAD_WIDTH = 128;
const FFN_WIDTHS = 4;
const DEFAULT_SEQ = 4096;
const DEFAULT_VOCAB = 32_000;
const DEFAULT_TOP_K = 2;

const MAX_LAYERS = 1024;
const MAX_WIDTH = 2 ** 22;

export const TRANSFORMER_FLAGS: FlagTable = {
  model: text(`${Object.keys(MODELS).join(', ')}. The next flags change its sizes`),
  layers: text('how many layers'),
  hidden: text('the hidden size'),
  ffn: text(`the width of the feed-forward block or of one expert; ${FFN_WIDTHS} x hidden by default`),
  mlp: text('gated (three matrices) or plain (two, the default)'),
  heads: text(`attention heads; hidden / ${HEAD_WIDTH} by default`),
  'kv-heads': text('heads for keys and values; as many as --heads by default'),
  vocab: text(`the vocabulary; ${DEFAULT_VOCAB} by default`),
  head: text("tied (the output layer has the embedding's weights, the default) or own"),
  seq: text(`tokens in a sequence; ${DEFAULT_SEQ} by default`),
  experts: text('experts in each layer; 1 by default'),
  'top-k': text(`experts for each token; ${DEFAULT_TOP_K} by default`),
  tp: text('the degree of tensor parallelism; 1 by default'),
  pp: text('pipeline stages; 1 by default'),
  dp: text('the degree of data parallelism; by default what fills the cluster, if one is given, or 1'),
  ep: text('among how many of the DP ranks the experts are divided; 1 by default'),
  order: text('the placement, from the axis whose ranks are neighbours; tp-ep-dp-pp by default'),
  'micro-batch': text('sequences in a micro-batch; 1 by default'),
  'micro-batches': text(`micro-batches in a step; ${MICRO_BATCHES_PER_STAGE} x PP in a pipeline, or else 1`),
  'sequence-parallel': toggle("all-gather and reduce-scatter in place of TP's all-reduces"),
  optimizer: text('sharded (reduce-scatter and all-gather, the default) or replicated (all-reduce)'),
  bucket: text(`the size of a bucket of gradients; ${formatBytes(DEFAULT_BUCKET_BYTES)} by default`),
  tflops: text(`what one device achieves while it computes; ${DEFAULT_TFLOPS} by default`),
  'hot-expert': text('the first expert gets this many times the mean of the tokens'),
};

export function transformerOf(flags: Flags): Transformer {
  const name = flags.choice('model', Object.keys(MODELS));
  const known: Partial<Transformer> = name ? MODELS[name] : {};
  const width = (flag: string): number | undefined => flags.whole(flag, 1, MAX_WIDTH);
  const layers = flags.whole('layers', 1, MAX_LAYERS) ?? known.layers;
  const hidden = width('hidden') ?? known.hidden;
  if (!layers || !hidden)
    throw badArgument(`give --layers and --hidden, or --model with one of ${Object.keys(MODELS).join(', ')}`);
  const heads = width('heads') ?? known.heads ?? Math.ceil(hidden / HEAD_WIDTH);
  const experts = width('experts') ?? known.experts ?? 1;
  return {
    layers,
    hidden,
    heads,
    experts,
    ffn: width('ffn') ?? known.ffn ?? FFN_WIDTHS * hidden,
    kvHeads: flags.whole('kv-heads', 1, heads) ?? Math.min(heads, known.kvHeads ?? heads),
    vocab: width('vocab') ?? known.vocab ?? DEFAULT_VOCAB,
    seq: width('seq') ?? known.seq ?? DEFAULT_SEQ,
    mlp: flags.choice('mlp', ['gated', 'plain'] as const) ?? known.mlp ?? 'plain',
    head: flags.choice('head', ['tied', 'own'] as const) ?? known.head ?? 'tied',
    topK: width('top-k') ?? Math.min(experts, DEFAULT_TOP_K),
  };
}

function orderOf(flags: Flags): string[] {
  const given = flags.text('order') ?? GRID_AXES.join('-');
  const named = given.toLowerCase().split(/[-,]/);
  const order = named.includes('ep') ? named : named.flatMap((axis) => (axis === 'dp' ? ['ep', 'dp'] : axis));
  if (String(order.toSorted()) === String(GRID_AXES.toSorted())) return order;
  throw badArgument(`--order is ${show(given)}, but must name tp, dp, pp and perhaps ep once each, as in tp-pp-dp`);
}

export function trainingOf(flags: Flags, clusterRanks: number | undefined): Training {
  const [tp = 1, pp = 1, ep = 1, givenDp] = ['tp', 'pp', 'ep', 'dp'].map((name) =>
    flags.whole(name, 1, MAX_WORKLOAD_RANKS),
  );
  const dp = givenDp ?? Math.ceil((clusterRanks ?? 1) / (tp * pp));
  if (clusterRanks !== undefined && tp * pp * dp !== clusterRanks)
    throw badArgument(`TP ${tp} x PP ${pp} x DP ${dp} is ${tp * pp * dp} ranks, but the cluster has ${clusterRanks}`);
  const bucketBytes = flags.bytes('bucket') ?? DEFAULT_BUCKET_BYTES;
  if (bucketBytes < KIB)
    throw badArgument(`--bucket is ${formatBytes(bucketBytes)}, but must be 1K or more, as in 256M`);
  return {
    tp,
    pp,
    dp,
    ep,
    order: orderOf(flags),
    microBatch: flags.whole('micro-batch', 1, MAX_WIDTH) ?? 1,
    microBatches: flags.whole('micro-batches', 1) ?? (pp > 1 ? MICRO_BATCHES_PER_STAGE * pp : 1),
    sequenceParallel: flags.has('sequence-parallel'),
    optimizer: flags.choice('optimizer', ['sharded', 'replicated'] as const) ?? 'sharded',
    bucketBytes,
    tflops: flags.number('tflops', 'a number from 0.001', (value) => value >= 0.001) ?? DEFAULT_TFLOPS,
    hotExpert: flags.number('hot-expert', 'a number from 1', (value) => value >= 1) ?? 1,
  };
}
