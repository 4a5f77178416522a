// Works out who this process is, and where the others are.
import { badSetting, show } from '@hccl/base';
import {
  allowedPorts,
  awaitRankTable,
  checkExposure,
  chosenInterface,
  type Environment,
  hostsSlurmRoot,
  INLINE_TABLE_VARIABLE,
  launchedRank,
  MAX_RANKS,
  parseJson,
  pathOf,
  type RankTable,
  rootAddress,
  type Settings,
  Source,
  variable,
} from '@hccl/cluster';
import type { JoinConfig } from '@hccl/engine';

export interface PlacementOptions {
  /** A path, or an object as `JSON.parse` would give it (`RANK_TABLE_FILE`). */
  rankTable?: string | URL | object;
  /** By default from `RANK_ID`, torchrun, Open MPI, MPICH or `srun`. */
  rank?: number;
  /** Aborts `init`. */
  signal?: AbortSignal;
}

function tableInput({ rankTable }: PlacementOptions, env: Environment): string | object | undefined {
  if (typeof rankTable === 'string' || rankTable instanceof URL) return pathOf(rankTable);
  const inline = variable(env, INLINE_TABLE_VARIABLE);
  return (
    rankTable ??
    variable(env, 'RANK_TABLE_FILE') ??
    (inline && (parseJson(new Source(INLINE_TABLE_VARIABLE), inline) as object))
  );
}

function rankAndSize(
  given: number | undefined,
  table: RankTable | undefined,
  env: Environment,
): { rank: number; size: number } {
  const launched = launchedRank(env);
  const name = given === undefined ? launched?.rankVariable : 'the option rank';
  const rank = given ?? launched?.rank;
  const size =
    table?.entries.length ??
    launched?.size ??
    (given === undefined ? undefined : Number(variable(env, 'RANK_SIZE') ?? NaN) || undefined);
  if (rank === undefined && (size ?? 1) === 1) return { rank: 0, size: 1 };
  // Scripts for one device set RANK_ID to that device's number.
  if (name === 'RANK_ID' && size === 1 && !table) return { rank: 0, size: 1 };
  if (rank === undefined)
    throw badSetting(
      `the rank table has ${size} ranks, but this process has no rank: set RANK_ID, or start it with hccl run`,
    );
  if (size === undefined)
    throw badSetting(
      `${name} is ${show(rank)}, but the job has no size: set RANK_TABLE_FILE or ${launched?.sizeVariable ?? 'RANK_SIZE'}`,
    );
  if (!Number.isInteger(size) || size < 1 || size > MAX_RANKS)
    throw badSetting(`${launched?.sizeVariable ?? 'RANK_SIZE'} is ${size}, but must be from 1 to ${MAX_RANKS}`);
  if (given === undefined && launched?.size !== undefined && launched.size !== size) {
    throw badSetting(`${launched.sizeVariable} is ${launched.size}, but the rank table has ${size} ranks`);
  }
  if (!Number.isInteger(rank) || rank < 0 || rank >= size)
    throw badSetting(`${name} is ${show(rank)}, but must be a rank from 0 to ${size - 1}`);
  return { rank, size };
}

export type Placement = Pick<JoinConfig, 'rank' | 'size' | 'root' | 'hostsRoot' | 'ownAddress' | 'ports'> & {
  table: RankTable | undefined;
};

export async function place(options: PlacementOptions, settings: Settings, env: Environment): Promise<Placement> {
  const input = tableInput(options, env);
  const table =
    input === undefined ? undefined : await awaitRankTable(input, settings.connectTimeoutMs, options.signal);
  const { rank, size } = rankAndSize(options.rank ?? undefined, table, env);
  const address = rootAddress(env, settings.rootAddress, rank, table?.entries);
  const hostsRoot = (settings.rootAddress === undefined ? hostsSlurmRoot(env) : undefined) ?? rank === 0;
  // Ranks must not differ on whether `localhost` is IPv4 or IPv6.
  const root = { ...address, host: address.host.toLowerCase() === 'localhost' ? '127.0.0.1' : address.host };
  if (size > 1) checkExposure(root, settings.token, env);
  return { rank, size, table, root, hostsRoot, ownAddress: chosenInterface(env), ports: allowedPorts(env) };
}
