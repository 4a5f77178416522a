// What a schedule costs when nothing paces it. Sockets on one machine cost processor time, not link time.
import { groupBy, largest, range, sum } from '@hccl/base';
import { CACHE_BYTES, patternOf, type Problem, wavesOf } from '@hccl/schedule';
import type { Outline, SizedTransfer } from './link-walk.js';

const HOP_MS = 0.005;
/** With more ranks than cores, a hop's receiver must also wait for a core. */
const CROWDED_HOP_MS = 0.025;
/** A system call at one end. */
const MESSAGE_MS = 0.008;
/** A rank that swaps data behind a fence mostly sleeps first, and must be woken. */
const FENCE_MS = 0.02;
const SLICE_MS = 0.001;
const BYTE_MS = 1.5e-7;
const REDUCE_BYTE_MS = 0.5e-7;
/**
 * Extra for an all-to-all's bundles of blocks, which puts the turn from bruck to mesh where it was measured. Charging
 * the bundles of every collective made slower choices for allGather and reduceScatter.
 */
const BUNDLE_BYTE_MS = 0.5e-7;
/** Bytes cost more once a step has more of them in flight than the processor's caches hold. */
const SPILL_PER_DOUBLING = 0.06;
/** The choice must be the same on every rank, so it cannot ask the machine. */
const ASSUMED_CORES = 2;
/** The longer of the critical path and the cores' share of all work sets the time. This much of the other adds to it. */
const SLACK_SHARE = 0.1;

function stepMs(transfers: SizedTransfer[], { collective, topology }: Problem, waves: number): number {
  const inFlight = (sum(transfers.map(({ bytes }) => bytes)) / waves) * topology.length;
  const spill = 1 + SPILL_PER_DOUBLING * Math.log2(Math.max(1, inFlight / CACHE_BYTES));
  const transferMs = transfers.map(({ action, slices, bytes }) => {
    const bundled = slices > 1 && patternOf(collective) === 'allToAll';
    const perByte = BYTE_MS + (action === 'reduce' ? REDUCE_BYTE_MS : 0) + (bundled ? BUNDLE_BYTE_MS : 0);
    return MESSAGE_MS + slices * SLICE_MS + bytes * perByte * spill;
  });
  const sends = transfers.filter(({ action }) => action === 'send').length;
  return sum(transferMs) + (transfers[0].isFenced && sends > 0 && sends < transfers.length ? FENCE_MS : 0);
}

export function loopbackMs(sample: Outline[], problem: Problem): number {
  const { topology } = problem;
  const waves = wavesOf(problem).count;
  const steps = range(largest(sample.map((own) => own.steps)));
  const costs = sample.map(({ transfers }) => {
    const byStep = steps.map(() => 0);
    for (const some of groupBy(transfers, ({ step }) => step)) byStep[some[0].step] = stepMs(some, problem, waves);
    return byStep;
  });
  const hopMs = topology.length > ASSUMED_CORES ? CROWDED_HOP_MS : HOP_MS;
  const path = sum(steps.map((step) => hopMs + largest(costs.map((each) => each[step]))));
  const shared = ((sum(costs.map(sum)) / sample.length) * topology.length) / ASSUMED_CORES;
  return Math.max(path, shared) + SLACK_SHARE * Math.min(path, shared);
}
