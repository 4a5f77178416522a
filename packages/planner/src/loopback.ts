// What a schedule costs when nothing paces it. Sockets on one machine cost processor time, not link time.
import { largest, range, sum } from '@hccl/base';
import { CACHE_BYTES, countOf, patternOf, type Problem, type Step, wavesOf } from '@hccl/schedule';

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

function stepMs({ transfers, fenced }: Step, { collective, topology, elementBytes }: Problem, waves: number): number {
  const bytes = transfers.map(({ slices }) => countOf(slices) * elementBytes);
  const inFlight = (sum(bytes) / waves) * topology.length;
  const spill = 1 + SPILL_PER_DOUBLING * Math.log2(Math.max(1, inFlight / CACHE_BYTES));
  const transferMs = transfers.map(({ action, slices }, i) => {
    const bundled = slices.length > 1 && patternOf(collective) === 'allToAll';
    const perByte = BYTE_MS + (action === 'reduce' ? REDUCE_BYTE_MS : 0) + (bundled ? BUNDLE_BYTE_MS : 0);
    return MESSAGE_MS + slices.length * SLICE_MS + bytes[i] * perByte * spill;
  });
  const sends = transfers.filter(({ action }) => action === 'send').length;
  return sum(transferMs) + (fenced && sends > 0 && sends < transfers.length ? FENCE_MS : 0);
}

export function loopbackMs(sample: Step[][], problem: Problem): number {
  const { topology } = problem;
  const waves = wavesOf(problem).length;
  const cost = (step: Step | undefined): number => (step ? stepMs(step, problem, waves) : 0);
  const steps = range(largest(sample.map((own) => own.length)));
  const costs = sample.map((own) => steps.map((step) => cost(own[step])));
  const hopMs = topology.length > ASSUMED_CORES ? CROWDED_HOP_MS : HOP_MS;
  const path = sum(steps.map((step) => hopMs + largest(costs.map((each) => each[step]))));
  const shared = ((sum(costs.map(sum)) / sample.length) * topology.length) / ASSUMED_CORES;
  return Math.max(path, shared) + SLACK_SHARE * Math.min(path, shared);
}
