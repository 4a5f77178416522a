// Shapes such as `2x4`, which stand for a rank table on the command line.
import { badArgument, groupBy, range, show, sum } from '@hccl/base';
import { MAX_RANKS, seatRanks, type Topology } from './topology.js';

/** Reads `4` (one server), `2x4` (servers × devices), `8+2` (uneven servers) or `2x2x4` (pods × servers × devices). */
export function parseShape(shape: string | number): Topology {
  const text = String(shape).replace(/\s/g, '').replace(/[X×]/g, 'x');
  const terms = text.split('+').map((term) => term.split('x').map((word) => (/^\d+$/.test(word) ? Number(word) : 0)));
  if (terms.some((term) => term.includes(0) || term.length > (terms.length > 1 ? 2 : 3))) {
    throw badArgument(
      `the shape ${show(shape)} is not like 2x4 (servers x devices), 8+2 (uneven servers) or 2x2x4 (pods)`,
    );
  }
  const ranks = sum(terms.map((term) => term.reduce((product, factor) => product * factor)));
  if (ranks > MAX_RANKS)
    throw badArgument(`the shape ${show(shape)} has ${ranks} ranks, and the limit is ${MAX_RANKS}`);
  return seatRanks(
    terms.flatMap((term, t) => {
      const [devices, servers = 1, pods = 1] = term.toReversed();
      return range(pods * servers * devices).map((i) => ({
        server: `${t}.${Math.floor(i / devices)}`,
        pod: String(Math.floor(i / (devices * servers))),
      }));
    }),
  );
}

export const defaultServerId = (server: number): string => `server-${server}`;

/** A rank table for a topology: version 1.0, or 1.2 with pods. Device addresses come from the benchmarking range. */
export function tableFor(topology: Topology): object {
  const servers = groupBy(topology, (seat) => seat.server);
  const pods = groupBy(servers, ([seat]) => seat.pod);
  const hasPods = pods.length > 1;
  return {
    status: 'completed',
    version: hasPods ? '1.2' : '1.0',
    server_count: String(servers.length),
    server_list: servers.map((seats) => ({
      server_id: defaultServerId(seats[0].server),
      device: seats.map(({ device, worldRank }) => ({
        device_id: String(device),
        device_ip: `198.${18 + ((worldRank + 1) >> 16)}.${((worldRank + 1) >> 8) & 255}.${(worldRank + 1) & 255}`,
        ...(hasPods && { super_device_id: String(worldRank) }),
        rank_id: String(worldRank),
      })),
    })),
    ...(hasPods && {
      super_pod_list: pods.map((members, pod) => ({
        super_pod_id: `pod-${pod}`,
        server_list: members.map(([seat]) => ({ server_id: defaultServerId(seat.server) })),
      })),
    }),
  };
}
