// `workload new` and `workload convert`. Both give the text of a workload file.
import { badArgument } from '@hccl/base';
import { formatForFile, readWorkloads, trainingStep } from '@hccl/workload';
import { clusterOf, hasCluster } from './flags/cluster.js';
import type { Flags } from './flags/flags.js';
import { trainingOf, transformerOf } from './flags/transformer.js';

const ranksOf = (flags: Flags): number | undefined =>
  hasCluster(flags) ? clusterOf(flags).table.topology.length : undefined;

export const generateWorkload = (flags: Flags): string =>
  formatForFile(trainingStep(transformerOf(flags), trainingOf(flags, ranksOf(flags))));

export async function convertWorkload(flags: Flags, inputs: (string | object)[]): Promise<string> {
  if (inputs.length === 0) throw badArgument('no file is given');
  const workloads = await readWorkloads(inputs, ranksOf(flags));
  if (workloads.length > 1) throw badArgument('give one file, or the profiler traces of one job');
  return formatForFile(workloads[0].workload);
}
