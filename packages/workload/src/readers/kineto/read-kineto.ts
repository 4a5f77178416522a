// Reads one rank's trace from the PyTorch profiler, which Kineto writes.
import { type HcclError, plural, show } from '@hccl/base';
import type { Source } from '@hccl/files';
import { checkRankCount } from '../../workload-checks.js';
import { type Compute, type Interval, placeOf, type RankTrace, type TracedCall } from '../trace/rank-trace.js';
import { type Lack, tracedCallOf } from './call.js';
import { type CallKernel, type KinetoFile, readKinetoFile } from './file.js';
import { launchedOf } from './records.js';
import { fitKernelsToSteps } from './steps.js';

const byStart = (a: Interval, b: Interval): number => a.start - b.start;

function refusalForNoCalls({ source, computes, worldSize }: KinetoFile): HcclError {
  if (computes.length === 0)
    return source.refuse(
      "it is a trace with no kernels of CUDA or ROCm. It must be of a job on GPUs, and profiled with CUDA among the profiler's activities",
    );
  const other = computes.find(({ unreplayed }) => unreplayed)?.unreplayed;
  const cause = other
    ? `Its communication is in kernels such as ${show(other)}, which record no sizes and no peers`
    : (worldSize ?? 1) === 1
      ? 'Nothing in it shows a job of more than one rank'
      : 'No collective ran on the GPU in the part that was profiled';
  return source.refuse(
    `it is a PyTorch profiler trace with ${plural(computes.length, 'GPU kernel')}, but no NCCL kernels, and so no calls to replay. ${cause}`,
  );
}

function lackOfRecord({ launch, args }: CallKernel, { records, launches }: KinetoFile): Lack {
  const name = args['Collective name'];
  if (name !== undefined) return { lack: `is a ${show(name)}, which names no collective and no peer` };
  const isOld = records.length > 0 && records.every((record) => record.args['Collective name'] === undefined);
  const cause = launches.get(launch)?.isGraph
    ? 'It ran in a CUDA graph, where PyTorch records neither. Profile without graphs'
    : isOld
      ? 'Its version of PyTorch is too old to record these, on kernels or in record_param_comms'
      : "No record_param_comms gives them. Those need CPU among the profiler's activities, and calls made through torch.distributed";
  return { lack: `has no size or group. ${cause}` };
}

/** A kernel that says too little to be replayed keeps its time, unless all are such. */
function timelineOf(file: KinetoFile, worldSize: number): Pick<RankTrace, 'computes' | 'calls'> {
  const computes: Compute[] = file.computes;
  const calls: TracedCall[] = [];
  let firstLack: string | undefined;
  for (const launched of launchedOf(file)) {
    // Beside NCCL's kernels, a call may launch others, such as a check for NaNs.
    const hasNccl = launched.kernels.some(({ isNccl }) => isNccl);
    const kernels = launched.kernels.filter(({ isNccl }) => isNccl === hasNccl).sort(byStart);
    for (const kernel of launched.kernels) if (kernel.isNccl !== hasNccl) computes.push(kernel);
    const whole = kernels.length === 1 ? kernels[0] : { ...kernels[0], end: kernels.at(-1)!.end };
    const read = launched.calls.map((args) => tracedCallOf(args, whole, file, worldSize));
    const missing = read.length === 0 ? lackOfRecord(whole, file) : read.find((each) => 'lack' in each);
    if (missing) {
      firstLack ??= `the kernel ${show(whole.name)} at ${placeOf(whole, file)} ${missing.lack}`;
      for (const kernel of kernels) computes.push({ ...kernel, unreplayed: kernel.name });
    } else for (const call of read) calls.push(call as TracedCall);
  }
  if (calls.length === 0) throw file.source.refuse(`none of its NCCL kernels can be replayed: ${firstLack}`);
  return { computes: computes.sort(byStart), calls: calls.sort(byStart) };
}

export async function readKineto(source: Source, path: string, clusterRanks: number | undefined): Promise<RankTrace> {
  const file = await readKinetoFile(source, path);
  if (file.calls.length === 0) throw refusalForNoCalls(file);
  const { rank, worldSize = clusterRanks } = file;
  checkRankCount(source, worldSize);
  if (rank >= worldSize) throw source.refuse(`it is of rank ${rank}, but the last rank is ${worldSize - 1}`);
  const devices = new Set(file.calls.map(({ device }) => device)).size;
  if (devices > 1)
    throw source.refuse(
      `it has NCCL kernels on ${devices} GPUs, as merged traces and DataParallel do. Give a file for each rank, with one GPU each`,
    );
  // A copy among the kernels may be what waited for a call. One on a stream of its own only loads or offloads data.
  for (const copy of file.copies) if (file.computeStreams.has(copy.stream)) file.computes.push(copy);
  const steps = fitKernelsToSteps(file);
  if (file.calls.length === 0)
    throw source.refuse('all its NCCL kernels were launched before the profile began, and so have no size or group');
  return { source, profiler: 'the PyTorch profiler', rank, worldSize, ...steps, ...timelineOf(file, worldSize) };
}
