// How a transformer is trained: its degrees of parallelism, and all else that decides a step's calls.
import { badArgument, formatBytes, plural } from '@hccl/base';
import { MAX_STAGE_BATCHES } from '../pipeline.js';
import { MAX_OPS, MAX_WORKLOAD_RANKS, MAX_WRITTEN_OPS } from '../workload-schema.js';
import { parametersOf, type Transformer } from './models.js';

export interface Training {
  tp: number;
  pp: number;
  dp: number;
  /** The experts are divided among this many of the DP ranks. */
  ep: number;
  /** The axes, from the one along which ranks are neighbours. */
  order: string[];
  /** Sequences in a micro-batch, and micro-batches in a step. */
  microBatch: number;
  microBatches: number;
  sequenceParallel: boolean;
  /** A sharded optimizer reduce-scatters gradients and all-gathers weights. A replicated one all-reduces. */
  optimizer: 'sharded' | 'replicated';
  bucketBytes: number;
  /** What one device achieves while it computes. */
  tflops: number;
  /** The first expert gets this many times the mean of the tokens. */
  hotExpert: number;
}

/** In one micro-batch, a layer has at least a compute for each of its blocks in each pass. */
const MIN_OPS_PER_LAYER = 4;

export function checkTraining(model: Transformer, training: Training): void {
  const { layers, heads, experts, topK } = model;
  const { tp, pp, dp, ep, hotExpert, microBatches, bucketBytes } = training;
  const buckets = (GRADIENT_BYTES * parametersOf(model)) / tp / ep / bucketBytes;
  const faults: [isWrong: boolean, words: string][] = [
    [
      tp * pp * dp > MAX_WORKLOAD_RANKS,
      `TP x PP x DP is ${tp * pp * dp} ranks, and the limit is ${MAX_WORKLOAD_RANKS}`,
    ],
    [heads % tp !== 0, `TP ${tp} does not divide the ${heads} heads`],
    [pp > layers, `PP ${pp} is more than the ${layers} layers`],
    [experts % ep !== 0, `EP ${ep} does not divide the ${plural(experts, 'expert')}`],
    [dp % ep !== 0, `EP ${ep} does not divide DP ${dp}; the experts are spread over the ranks of a DP group`],
    [topK > experts, `a token cannot go to ${topK} of ${plural(experts, 'expert')}`],
    [hotExpert > 1 && ep === 1, 'a hot expert needs EP of 2 or more'],
    [hotExpert > experts / topK, `an expert that got every token would have only ${experts / topK} times the mean`],
    [
      MIN_OPS_PER_LAYER * layers * microBatches > MAX_OPS,
      `${microBatches} micro-batches would pass the limit of ${MAX_OPS} ops`,
    ],
    [pp * microBatches > MAX_STAGE_BATCHES, `PP x micro-batches would pass the limit of ${MAX_STAGE_BATCHES}`],
    [
      dp > 1 && buckets > MAX_WRITTEN_OPS,
      `buckets of ${formatBytes(bucketBytes)} would pass the limit of ${MAX_WRITTEN_OPS} ops`,
    ],
  ];
  const fault = faults.find(([isWrong]) => isWrong);
  if (fault) throw badArgument(fault[1]);
}

/** Activations and weights are in bf16, and gradients in fp32. */
export const VALUE_BYTES = 2;
export const GRADIENT_BYTES = 4;

export function assumptionsOf(model: Transformer, training: Training): string[] {
  const { tp, pp, dp, ep, order, microBatch, microBatches, tflops, bucketBytes, optimizer, hotExpert } = training;
  const billions = Number((parametersOf(model) / 1e9).toPrecision(3));
  const degrees = `TP ${tp}, PP ${pp}, DP ${dp}${ep > 1 ? `, EP ${ep}` : ''}`;
  const axes = order.filter((axis) => axis !== 'ep' || ep > 1).join('-');
  const reduction = optimizer === 'sharded' ? 'reduce-scattered' : 'all-reduced';
  const spread =
    hotExpert > 1
      ? `The first expert gets ${hotExpert} times the mean of the tokens`
      : 'All experts get equally many tokens';
  return [
    `It is one step of a transformer with ${billions} billion parameters, on ${degrees}, in the order ${axes}.`,
    `Each pipeline runs ${microBatches} x ${microBatch} sequences of ${model.seq} tokens${pp > 1 ? ', in the 1F1B schedule' : ''}.`,
    `Compute is the FLOPs of the matrix products at ${tflops} TFLOPS, with no recomputation and no time for the optimizer.`,
    ...(dp > 1
      ? [
          `Gradients are ${reduction} in fp32, in buckets of ${formatBytes(bucketBytes)}, during the last backward pass.`,
        ]
      : []),
    ...(dp > 1 && optimizer === 'sharded'
      ? ['The weights are then all-gathered in bf16, with no compute beside that.']
      : []),
    ...(ep > 1 ? [`${spread}, and no token is dropped.`] : []),
  ];
}
