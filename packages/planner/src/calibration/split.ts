// A benchmark that is split into groups runs them all at once, so they take turns on any NIC or uplink that they share.
import type { Contention, Network, NetworkLink } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { ClusterModel } from '../cluster-model.js';

/** The first of `groups`, as it finds the network among the others. Each is a list of the world's ranks. */
export function firstOfGroups(network: Network, catalog: Catalog, groups: number[][]): ClusterModel {
  const seats = groups.map((ranks) => ranks.map((rank) => network.topology[rank]));
  // The routes from all ranks to a group's two ends pass every shared link that it can use.
  const links = seats.map((group) => {
    const routes = [group[0], group.at(-1)!].flatMap((end) =>
      group.filter(({ server }) => server !== end.server).map((seat) => network.route(seat, end)),
    );
    return new Set(routes.flatMap(({ hops }) => hops.map(({ link }) => link)));
  });
  const usersOf = (link: NetworkLink): number => links.filter((used) => used.has(link)).length;
  const contention: Contention = {};
  for (const link of links[0])
    if (link.kind !== 'port') contention[link.role] = Math.max(contention[link.role] ?? 1, usersOf(link));
  return new ClusterModel({ network: network.contended(contention), catalog, topology: seats[0] });
}
