// Refuses a workload that this machine could not run on real ranks.
import { totalmem } from 'node:os';
import { formatBytes, largest, MIB, range, sum } from '@hccl/base';
import { Source } from '@hccl/files';
import type { NamedWorkload } from '@hccl/workload';
import { buffersOf } from './workload-run.js';

/** Device memory must also hold each call's scratch. */
const MAX_RANK_BUFFER_BYTES = 1024 * MIB;
const PROCESS_BYTES = 60 * MIB;
/** How much of the machine's memory the ranks may take. */
const MEMORY_SHARE = 0.75;
/** The ranks queue a whole step ahead. */
const MAX_LIVE_OPS = 50_000;

export function checkFitsMachine({ name, workload }: NamedWorkload): void {
  const source = new Source('workload', name);
  const { ranks, ops } = workload;
  const roomBytes = MEMORY_SHARE * totalmem() - ranks * PROCESS_BYTES;
  if (roomBytes <= 0)
    throw source.refuse(
      `--live would start ${ranks} processes, and this machine's memory holds about ${Math.floor((MEMORY_SHARE * totalmem()) / PROCESS_BYTES)}`,
    );
  if (ops.length > MAX_LIVE_OPS)
    throw source.refuse(`it has ${ops.length} ops, and the limit for --live is ${MAX_LIVE_OPS}`);
  const needs = range(ranks).map((rank) => buffersOf(workload, rank).bytes);
  const excess = Math.max(largest(needs) / MAX_RANK_BUFFER_BYTES, sum(needs) / roomBytes);
  if (excess <= 1) return;
  const scale = 10 ** -Math.ceil(Math.log10(excess));
  throw source.refuse(
    `--live needs up to ${formatBytes(largest(needs))} of buffers on a rank and ${formatBytes(sum(needs))} in all, where the limits are ${formatBytes(MAX_RANK_BUFFER_BYTES)} and ${formatBytes(roomBytes)}. Make it smaller with --scale, by a factor of ${scale} or less`,
  );
}
