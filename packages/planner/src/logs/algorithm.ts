// Gives our name for the algorithm that a run of nccl-tests was held to by NCCL_ALGO.
import { spans, type Topology } from '@hccl/cluster';
import { ncclAlgoOf } from './preamble.js';
import type { Operation, Table } from './table.js';

/** NCCL makes the others of sends, whatever the variable says. */
const HEEDING: Operation[] = ['allReduce', 'allGather', 'reduceScatter', 'broadcast', 'reduce'];

/** Undefined unless the log leaves no doubt, and we have that algorithm. */
export function forcedAlgorithm(table: Table, operation: Operation, topology: Topology): string | undefined {
  if (table.vendor !== 'nccl') return undefined;
  if (!HEEDING.includes(operation)) return 'library';
  const value = ncclAlgoOf(table)?.toLowerCase();
  if (value === undefined || value.includes('$')) return undefined;
  // As in `ring;allreduce:tree`, where a later part outranks an earlier one.
  const parts = value.split(';').map((part) => part.split(':').reverse());
  const [name] = parts.findLast(([, only = operation.toLowerCase()]) => only === operation.toLowerCase()) ?? [];
  const spansServers = spans(topology, 'server');
  if (name === undefined) return 'library';
  if (name === 'ring') return spansServers ? 'multi-ring' : 'ring';
  return name === 'tree' && operation === 'allReduce' && spansServers ? 'ring+tree' : undefined;
}
