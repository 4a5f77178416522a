// `hccl workload`: writes a workload, from a transformer's sizes or from another tool's file.
import { badArgument } from '@hccl/base';
import { formatForFile, readWorkloads, trainingStep, type Workload } from '@hccl/workload';
import { CLUSTER_FLAGS, clusterOf, hasCluster } from '../cluster-flags.js';
import { parseFlags, text, type Flags } from '../flags.js';
import { outputFileOf, writeDocument } from '../output-files.js';
import { modelOf, trainingOf, TRANSFORMER_FLAGS } from '../transformer-flags.js';

const OUTPUT_FLAG = { output: text('the file to write, which must not exist; stdout by default', ['o', 'out']) };
const USAGE =
  'workload new (--model NAME | --layers N --hidden N) [OPTIONS]\n       hccl workload convert FILE... [CLUSTER] [-o FILE]';

async function convert(flags: Flags): Promise<Workload> {
  const files = flags.words.slice(1);
  if (files.length === 0) throw badArgument('no file is given: hccl workload convert FILE...');
  const workloads = await readWorkloads(files, hasCluster(flags) ? clusterOf(flags).table.topology.length : undefined);
  if (workloads.length > 1) throw badArgument('give one file, or the profiler traces of one job');
  return workloads[0].workload;
}

function create(flags: Flags): Workload {
  flags.expectWords(1);
  const model = modelOf(flags);
  return trainingStep(model, trainingOf(flags, hasCluster(flags) ? clusterOf(flags).table.topology.length : undefined));
}

export default async function workload(args: string[]): Promise<number> {
  const flags = await parseFlags(args, USAGE, { ...TRANSFORMER_FLAGS, ...CLUSTER_FLAGS, ...OUTPUT_FLAG });
  const [action] = flags.words;
  if (action !== 'new' && action !== 'convert')
    throw badArgument(
      'say what to do: hccl workload new --model llama2-70b --tp 8 --pp 2 --dp 8, or hccl workload convert FILE',
    );
  const stray = action === 'convert' && Object.keys(TRANSFORMER_FLAGS).find((name) => flags.has(name));
  if (stray) throw badArgument(`--${stray} is an option of hccl workload new, and not of convert`);
  const file = outputFileOf(flags, 'output');
  await writeDocument(file, formatForFile(action === 'new' ? create(flags) : await convert(flags)));
  return 0;
}
