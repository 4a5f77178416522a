// Works out who this process is, and where the others are.
import {
  allowedPorts,
  chosenInterface,
  type Environment,
  givenToken,
  hostsSlurmRoot,
  launchedRank,
  newToken,
  rootAddress,
  securityFor,
  type SettingOptions,
  type Settings,
  tableInEnvironment,
  variable,
} from '@hccl/settings';
import { badSetting, mustBe, pathOf, rankBelow, show, wholeNumberIn } from '@hccl/base';
import { awaitRankTable, MAX_RANKS, type RankTable } from '@hccl/cluster';
import type { JoinConfig } from '@hccl/device';

export interface PlacementOptions {
  /** A path, or an object as `JSON.parse` would give it (`RANK_TABLE_FILE`). */
  rankTable?: string | URL | object;
  /** By default from `RANK_ID`, torchrun, Open MPI, MPICH or `srun`. */
  rank?: number;
  /** Aborts `init`. */
  signal?: AbortSignal;
}

const JOB_SIZE = wholeNumberIn(1, MAX_RANKS);

function tableInput({ rankTable }: PlacementOptions, env: Environment): string | object | undefined {
  if (typeof rankTable === 'string' || rankTable instanceof URL) return pathOf(rankTable);
  return rankTable ?? tableInEnvironment(env);
}

/** Without a table, from the launcher, or from RANK_SIZE beside the option `rank`. */
function sizeOf(given: number | undefined, table: RankTable | undefined, env: Environment): number | undefined {
  const known = table?.entries.length ?? launchedRank(env)?.size;
  if (known !== undefined || given === undefined) return known;
  return Number(variable(env, 'RANK_SIZE')) || undefined;
}

function rankAndSize(
  given: number | undefined,
  table: RankTable | undefined,
  env: Environment,
): Pick<Placement, 'rank' | 'size'> {
  const launched = launchedRank(env);
  const rankName = given === undefined ? launched?.rankVariable : 'the option rank';
  const sizeName = launched?.sizeVariable ?? 'RANK_SIZE';
  const rank = given ?? launched?.rank;
  const size = sizeOf(given, table, env);
  if (rank === undefined) {
    if (size === undefined || size === 1) return { rank: 0, size: 1 };
    throw badSetting(
      `the rank table has ${size} ranks, but this process has no rank: set RANK_ID, or start it with hccl run`,
    );
  }
  // Scripts for one device set RANK_ID to that device's number.
  if (rankName === 'RANK_ID' && size === 1 && !table) return { rank: 0, size: 1 };
  if (size === undefined)
    throw badSetting(`${rankName} is ${show(rank)}, but the job has no size: set RANK_TABLE_FILE or ${sizeName}`);
  if (!JOB_SIZE.accepts(size)) throw badSetting(mustBe(sizeName, size, `from 1 to ${MAX_RANKS}`));
  if (given === undefined && launched?.size !== undefined && launched.size !== size)
    throw badSetting(`${sizeName} is ${launched.size}, but the rank table has ${size} ranks`);
  const { accepts, expected } = rankBelow(size);
  if (!accepts(rank)) throw badSetting(mustBe(rankName!, rank, expected));
  return { rank, size };
}

export type Placement = Pick<
  JoinConfig,
  'rank' | 'size' | 'root' | 'security' | 'hostsRoot' | 'ownAddress' | 'ports'
> & {
  table: RankTable | undefined;
};

export async function place(
  options: PlacementOptions & SettingOptions,
  settings: Settings,
  env: Environment,
): Promise<Placement> {
  const input = tableInput(options, env);
  const table =
    input === undefined ? undefined : await awaitRankTable(input, settings.connectTimeoutMs, options.signal);
  const { rank, size } = rankAndSize(options.rank ?? undefined, table, env);
  const address = rootAddress(env, settings.rootAddress, rank, table?.entries);
  const hostsRoot = (settings.rootAddress === undefined ? hostsSlurmRoot(env) : undefined) ?? rank === 0;
  // Ranks must not differ on whether `localhost` is IPv4 or IPv6.
  const root = { ...address, host: address.host.toLowerCase() === 'localhost' ? '127.0.0.1' : address.host };
  const given = givenToken(options, env);
  // A job of one rank only ever dials itself, on loopback.
  const security =
    size > 1 ? securityFor(root, given, settings, env) : { token: newToken(), tls: settings.tls ?? false };
  return { rank, size, table, root, security, hostsRoot, ownAddress: chosenInterface(env), ports: allowedPorts(env) };
}
