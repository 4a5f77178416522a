// The flags that say which cluster, fabric and plug-ins a command works with.
import { resolve } from 'node:path';
import {
  DILATION,
  type Environment,
  INLINE_TABLE_VARIABLE,
  readSettings,
  type Settings,
  variable,
} from '@hccl/settings';
import { parseJson, Source } from '@hccl/files';
import { badArgument, range, show } from '@hccl/base';
import { MAX_RANKS, parseShape, readRankTable, serversOf, tableFor, type RankTable } from '@hccl/cluster';
import { loadFabric, networkOf, PRESET_NAMES, type Network } from '@hccl/fabric';
import { text, type Flags, type FlagTable } from './flags.js';

export const CLUSTER_FLAGS: FlagTable = {
  'rank-table': text('the cluster, as a rank table'),
  shape: text('the cluster, as 2x4 (servers x devices), 8+2 (uneven) or 2x2x4 (pods)'),
  ranks: text('the cluster, as one server of this many ranks'),
};

export const PLUGIN_FLAG: FlagTable = {
  plugin: text('a module whose default export is an algorithm, or an MSCCL file in XML; may be repeated'),
};

export const FABRIC_FLAGS: FlagTable = {
  fabric: text(`${PRESET_NAMES.join(', ')}, or a fabric file; a2 by default`),
  ...PLUGIN_FLAG,
};

export interface Cluster {
  /** A path, or the table itself. */
  input: string | object;
  table: RankTable;
}

export const hasCluster = (flags: Flags): boolean => Object.keys(CLUSTER_FLAGS).some((name) => flags.has(name));

export const clusterOfShape = (shape: string | number): Cluster => clusterFrom(tableFor(parseShape(shape)));

const clusterFrom = (input: string | object): Cluster => ({ input, table: readRankTable(input) });

/** From the flags, or else from the variables that a rank would read. */
export function clusterOf(flags: Flags): Cluster {
  const given = Object.keys(CLUSTER_FLAGS).filter((name) => flags.has(name));
  if (given.length > 1) throw badArgument(`give the cluster once, not as both --${given[0]} and --${given[1]}`);
  const shape = flags.text('shape') ?? flags.whole('ranks', 1, MAX_RANKS);
  if (shape !== undefined) return clusterOfShape(shape);
  const inline = variable(process.env, INLINE_TABLE_VARIABLE);
  const input =
    flags.input('rank-table') ??
    (inline
      ? (parseJson(new Source(INLINE_TABLE_VARIABLE), inline) as object)
      : variable(process.env, 'RANK_TABLE_FILE'));
  if (input === undefined)
    throw badArgument('no cluster is given: use --shape 2x4, --ranks N or --rank-table FILE (before any script)');
  return clusterFrom(input);
}

/** The ranks of the server with this `server_id`, or else at this index. */
export function ranksOfServer({ table }: Cluster, id: string | undefined): number[] | undefined {
  if (id === undefined) return undefined;
  const { entries, topology, serverIds: ids } = table;
  const named = range(entries.length).filter((rank) => entries[rank].server === id.normalize());
  const ranks = named.length > 0 ? named : /^\d+$/.test(id) ? serversOf(topology)[Number(id)] : undefined;
  if (ranks) return ranks;

  throw badArgument(`--server is ${show(id)}, but must be an index from 0 to ${ids.length - 1} or one of ${show(ids)}`);
}

/** HCCL_PLUGINS, with the plug-ins that the flags name added. */
export function pluginVariable(flags: Flags): Environment {
  const plugins = [
    variable(process.env, 'HCCL_PLUGINS') ?? [],
    flags.list('plugin').map((path) => resolve(path)),
  ].flat();
  return plugins.length > 0 ? { HCCL_PLUGINS: plugins.join() } : {};
}

/** This process's environment, with the flags that stand for variables applied. */
export function environmentOf(flags: Flags, dilation?: number): Environment {
  const fabric = flags.text('fabric');
  return {
    ...process.env,
    ...(fabric !== undefined && { HCCL_FABRIC: fabric }),
    ...(dilation !== undefined && { HCCL_DILATION: String(dilation) }),
    ...pluginVariable(flags),
  };
}

/** Checks here what every rank would otherwise refuse, each with a message of its own. */
export function settingsFor({ table }: Cluster, env: Environment): { settings: Settings; network: Network } {
  const settings = readSettings({}, env);
  return { settings, network: networkOf(loadFabric(settings.fabric), table.topology, table.serverIds) };
}

export const dilationOf = (flags: Flags): number | undefined =>
  flags.number('dilation', DILATION.expected, DILATION.accepts);

/** For commands that time things, and can pick a dilation for themselves. */
export function dilationOrAutoOf(flags: Flags): number | 'auto' {
  const given = flags.text('dilation') ?? variable(process.env, 'HCCL_DILATION') ?? 'auto';
  return given === 'auto' ? given : (dilationOf(flags) ?? readSettings({}, process.env).dilation);
}
