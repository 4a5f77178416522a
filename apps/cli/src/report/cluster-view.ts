// Describes a cluster and its fabric for a page.
import { nameRanks, plural } from '@hccl/base';
import { podsOf, serversOf, type RankTable, type Topology } from '@hccl/cluster';
import type { Fabric, Leaf, Level, Network } from '@hccl/fabric';
import type { ClusterView } from './data.js';

function describeLeaf({ servers, uplinkGBps, oversubscription }: Leaf): string {
  const size = typeof servers === 'number' ? `${plural(servers, 'server')} on each` : `${servers.length} of them`;
  return `Leaf switches: ${size}, with ${uplinkGBps ? `uplinks of ${uplinkGBps} GB/s` : `${oversubscription}:1 oversubscription`}`;
}

function describeLevels(fabric: Fabric, topology: Topology): string[] {
  if (!fabric.paced) return ['No throttle: links run as fast as this machine can.'];
  const { leaf, intraServer, groupSize } = fabric;
  const { nicsPerServer } = fabric.interServer;
  const hasGroups = topology.some(({ device }) => device >= groupSize!);
  const line = (where: string, level: Level | undefined, wiring: string = 'a port for each rank'): string[] =>
    level
      ? [
          `${where}: ${level.link}, ${level.bandwidthGBps} GB/s, ${level.latencyUs} µs${level.stepUs ? `, ${level.stepUs} µs a step` : ''}, ${wiring}`,
        ]
      : [];
  return [
    ...line('In a server', intraServer, intraServer.wiring === 'mesh' ? 'a link for each pair' : undefined),
    ...line(`Between groups of ${groupSize}`, hasGroups ? fabric.interGroup : undefined),
    ...line(
      'Between servers',
      serversOf(topology).length > 1 ? fabric.interServer : undefined,
      nicsPerServer ? `${plural(nicsPerServer, 'NIC')} for each server` : undefined,
    ),
    ...(leaf ? [describeLeaf(leaf)] : []),
    ...line('Between pods', podsOf(topology).length > 1 ? fabric.interPod : undefined),
    ...fabric.overrides.map(({ ranks, bandwidthGBps, latencyUs }) =>
      [
        `Degraded, ${nameRanks(ranks)}:`,
        bandwidthGBps && `${bandwidthGBps} GB/s`,
        latencyUs !== undefined && `${latencyUs} µs`,
      ]
        .filter(Boolean)
        .join(' '),
    ),
  ];
}

/** There is no table where a launcher gave none. */
export function clusterViewOf({ topology, fabric }: Network, table: RankTable | undefined): ClusterView {
  const servers = serversOf(topology).map((ranks, i) => ({
    name: table?.entries[ranks[0]].server ?? `server ${i}`,
    pod: table?.entries[ranks[0]].pod,
    leaf: topology[ranks[0]].leaf,
    ranks,
  }));
  return { servers, levels: describeLevels(fabric, topology) };
}
