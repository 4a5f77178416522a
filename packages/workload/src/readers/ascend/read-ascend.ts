// What the rest of the product takes from the output of Ascend's profiler.
import { Source } from '@hccl/files';
import type { RankTrace } from '../trace/rank-trace.js';
import { milestonesOf } from '../trace/timeline.js';
import { sum } from '@hccl/base';
import { profilesInFolder, type ProfileFiles } from './folders.js';
import { jobOf } from './job.js';
import { readProfiles } from './profile.js';
import { tracesOfProfiles } from './rank-traces.js';
import { timedCallsOf, type Omission, type TimedCall } from './timings.js';

/** Refuses a folder that holds none. */
export function profilesIn(folder: string): ProfileFiles[] {
  const found = profilesInFolder(folder);
  if (found.length > 0) return found;
  throw new Source('folder', folder).refuse(
    "it has no output of Ascend's profiler, which is in a folder ASCEND_PROFILER_OUTPUT. Name any other files themselves",
  );
}

export const readAscendTraces = async (files: ProfileFiles[], clusterRanks: number | undefined): Promise<RankTrace[]> =>
  tracesOfProfiles(await readProfiles(files), clusterRanks);

export async function readAscendTimes(
  files: ProfileFiles[],
  clusterRanks: number | undefined,
): Promise<{ calls: (TimedCall | Omission)[]; worldSize: number | undefined; hcclAlgo: string | undefined }> {
  const job = jobOf(await readProfiles(files), clusterRanks);
  return { calls: timedCallsOf(job), worldSize: job.groups.worldSize, hcclAlgo: job.profiles[0].hcclAlgo };
}

/** For each rank that can be replayed, the compute that its workload gets, and that in the profiler's own totals. */
export async function computeOfAscendProfile(
  folder: string,
  clusterRanks?: number,
): Promise<{ rank: number; readUs: number; statedUs: number | undefined }[]> {
  return (await readAscendTraces(profilesIn(folder), clusterRanks)).map((trace) => {
    const { milestones, last } = milestonesOf(trace);
    const readUs = sum([...milestones, last].map(({ computeUs }) => computeUs));
    return { rank: trace.rank, readUs, statedUs: trace.steps?.computeUs };
  });
}
