// Reads one rank's profile from the best form that its folder has.
import { basename } from 'node:path';
import * as v from 'valibot';
import { anyList, byName, openObject, readFields, readJson, remark, whole, type Source } from '@hccl/files';
import { MIB, show } from '@hccl/base';
import type { Interval } from '../trace/rank-trace.js';
import { readDatabase } from './database.js';
import type { DeviceWork } from './device-work.js';
import type { ProfileFile, ProfileFiles } from './folders.js';
import { readSummaries } from './summaries.js';
import { readTotals, type Totals } from './totals.js';
import { readTraceView } from './trace-view.js';

const MAX_METADATA_BYTES = 16 * MIB;

const metadataSchema = openObject({
  distributed_args: v.optional(openObject({ rank: v.optional(whole(0)), world_size: v.optional(whole(1)) })),
  parallel_group_info: v.optional(byName(openObject({ group_name: remark, global_ranks: anyList(whole(0)) }))),
  ENV_VARIABLES: v.optional(openObject({ HCCL_ALGO: remark })),
});

export interface NamedGroup {
  /** HCCL's name for the communicator, and the program's, such as `dp`. */
  key: string;
  name: string | undefined;
  members: number[];
}

/** All its lists are in the order of their starts. */
export interface Profile extends DeviceWork {
  source: Source;
  rank: number;
  worldSize: number | undefined;
  groups: NamedGroup[];
  hcclAlgo: string | undefined;
  totals: Totals | undefined;
  kernelsFile: ProfileFile | undefined;
}

async function readWork(files: ProfileFiles): Promise<{ work: DeviceWork; metadata?: object }> {
  const { source, database, traceView, communication, matrix } = files;
  if (database) return readDatabase(database.source, database.path);
  if (traceView) return { work: await readTraceView(traceView.source, traceView.path) };
  if (communication) return { work: await readSummaries(communication, matrix) };
  throw source.refuse(
    'it has no trace_view.json, ascend_pytorch_profiler.db or communication.json, and only those have the sizes of calls',
  );
}

function rankInName(file: ProfileFile | undefined): number | undefined {
  const [, rank] = /profiler(?:_info)?_(\d+)\./.exec(basename(file?.path ?? '')) ?? [];
  return rank === undefined ? undefined : Number(rank);
}

export async function readProfile(files: ProfileFiles): Promise<Profile> {
  const { source, info, database, metadata: file } = files;
  const { work, metadata = {} } = await readWork(files);
  if (work.calls.length === 0)
    throw source.refuse(
      "it has no calls of HCCL. It must be of a job on several NPUs, with NPU among the profiler's activities",
    );
  const odd = work.calls.find(({ start, end }) => !(start > 0 && end >= start));
  if (odd) throw source.refuse(`the call ${show(odd.name)} has no start or no end`);
  const lists: Interval[][] = [work.kernels, work.calls, work.records, work.waits];
  for (const list of lists) list.sort((a, b) => a.start - b.start);

  const {
    distributed_args: job,
    parallel_group_info: listed = [],
    ENV_VARIABLES: variables,
  } = readFields(
    (file ?? files).source,
    metadataSchema,
    file ? readJson(file.source, file.path, MAX_METADATA_BYTES) : metadata,
  );
  const groups = [...listed].map(([key, group]) => ({ key, name: group.group_name, members: group.global_ranks }));
  const position = work.calls.find((call) => call.position !== undefined)?.position;
  return {
    ...work,
    source,
    rank: rankInName(info) ?? rankInName(database) ?? job?.rank ?? position ?? 0,
    worldSize: job?.world_size ?? groups.find(({ name }) => name === 'default_group')?.members.length,
    groups,
    hcclAlgo: variables?.HCCL_ALGO,
    totals: await readTotals(files),
    kernelsFile: files.kernels,
  };
}

/** By rank. */
export async function readProfiles(all: ProfileFiles[]): Promise<Profile[]> {
  const profiles = new Map<number, Profile>();
  for (const files of all) {
    const profile = await readProfile(files);
    const twin = profiles.get(profile.rank);
    if (twin)
      throw profile.source.refuse(
        `it is of rank ${profile.rank}, and so is ${twin.source.name}; give the folders of one run, each with its profiler_info file`,
      );
    profiles.set(profile.rank, profile);
  }
  return [...profiles.values()].sort((a, b) => a.rank - b.rank);
}
