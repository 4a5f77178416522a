// The call that stands for one size of a benchmark.
import { elementBytesOf, range } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { busFactor, problemOfBytes } from '@hccl/planner';
import { traitsOf, type Collective, type Problem } from '@hccl/schedule';
import type { BenchJob, Operation } from './job.js';

const ALL_TO_ALL_ALIGNMENT = 128;
const ALIGNED_FROM_BYTES = 16 * 2 ** 20;
const ALIGNMENT_BYTES = 512;

/** In sendRecv, each rank sends to the next, which is an allToAllV with only those blocks. */
export const collectiveOf = (operation: Operation): Collective => (operation === 'sendRecv' ? 'allToAllV' : operation);

export const busFactorOf = (operation: Operation, size: number): number =>
  operation === 'sendRecv' ? 1 : busFactor(operation, size);

/** hccl_test rounds up to whole elements for each rank, and its V forms have equal blocks. */
function hcclTestCounts(collective: Collective, size: number, bytes: number, elementBytes: number): Problem['counts'] {
  const { dimensions } = traitsOf(collective);
  if (dimensions === 0) return Math.ceil(bytes / elementBytes);
  const unit = bytes > ALIGNED_FROM_BYTES ? ALIGNMENT_BYTES * size : size;
  const elements = Math.ceil(Math.max(size, bytes - (bytes % unit)) / elementBytes);
  const alignment = dimensions === 2 && elements >= ALL_TO_ALL_ALIGNMENT * size ? ALL_TO_ALL_ALIGNMENT : 1;
  const count = alignment * Math.ceil(elements / size / alignment);
  return collective.endsWith('V') ? range(size ** dimensions).map(() => count) : count;
}

export function problemOf(job: BenchJob, topology: Topology, bytes: number): Problem {
  const { collective: operation, root } = job;
  const size = topology.length;
  const collective = collectiveOf(operation);
  const elementBytes = elementBytesOf(job.dtype);
  if (operation === 'sendRecv') {
    const isToNext = (block: number): boolean => block % size === (Math.floor(block / size) + 1) % size;
    const counts = range(size ** 2).map((block) => (isToNext(block) ? Math.floor(bytes / elementBytes) : 0));
    return { collective, topology, counts, elementBytes, root: 0 };
  }
  if (!job.sizedAsHcclTest) return problemOfBytes(collective, topology, bytes, elementBytes, root);
  return { collective, topology, counts: hcclTestCounts(collective, size, bytes, elementBytes), elementBytes, root };
}
