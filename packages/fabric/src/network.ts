// The network model: which resources a chunk passes between two ranks, and what each costs it. The engine, the
// simulator, the estimates and the lower bound all learn about a fabric from here, so they cannot read it differently.
import { getOrInsert } from '@hccl/base';
import { type Seat, serversOf, type Topology } from '@hccl/cluster';
import type { Fabric, Level, Rates } from './presets.js';

type LevelName = 'intraServer' | 'interGroup' | 'interServer' | 'interPod';

/** A port serves all the peers of one level, as on a switch, or it has a link to a single peer, as in a mesh. */
type Wiring = { kind: 'shared'; level: LevelName } | { kind: 'dedicated'; peer: number };

/** Something that chunks queue for: one direction of one rank's port. Routes that hold the same object compete. */
export type Resource = Wiring & { rank: number; direction: 'out' | 'in' };

/** A route's use of one resource. */
export interface Hop {
  readonly resource: Resource;
  /** The inverse of its peak rate. */
  readonly msPerByte: number;
}

/** How chunks get from one rank to another. Times are in emulated milliseconds. */
export interface Route {
  /** The kind of link, such as `hccs` or `roce`. */
  readonly link: string;
  /** From the sender's port to the receiver's. */
  readonly hops: readonly Hop[];
  readonly latencyMs: number;
}

export const sendHop = ({ hops }: Route): Hop => hops[0];
export const receiveHop = ({ hops }: Route): Hop => hops[hops.length - 1];

/** How long a transfer holds a hop's resource. */
export const occupancyMs = (hop: Hop, bytes: number): number => bytes * hop.msPerByte;

export const msPerByte = (bandwidthGBps: number): number => 1e-6 / bandwidthGBps;

export class Network {
  /** False for the fabric `none`, whose chunks go as fast as the machine allows. */
  readonly paced: boolean;
  /** The world ranks that each override slows down. */
  readonly degraded: readonly (readonly number[])[];
  private readonly ports = {
    out: new Map<number, Map<LevelName | number, Resource>>(),
    in: new Map<number, Map<LevelName | number, Resource>>(),
  };

  constructor(private readonly fabric: Fabric) {
    this.paced = fabric.paced;
    this.degraded = fabric.overrides.map(({ ranks }) => ranks);
  }

  /** Whether all servers look the same: they are of one size, and no link is degraded. */
  isUniformOn(topology: Topology): boolean {
    const servers = serversOf(topology);
    return this.degraded.length === 0 && servers.every((ranks) => ranks.length === servers[0].length);
  }

  /** The same network with no link degraded. */
  healthy(): Network {
    return new Network({ ...this.fabric, overrides: [] });
  }

  route(from: Seat, to: Seat): Route {
    const { fabric } = this;
    const levelName = this.levelBetween(from, to);
    const level = fabric[levelName]!;
    const [sender, receiver] = [from.worldRank, to.worldRank];
    const near = this.ratesAt(sender, receiver, level);
    const far = this.ratesAt(receiver, sender, level);
    const isDedicated = fabric.paced && levelName === 'intraServer' && fabric.intraServer.wiring === 'mesh';
    // Unpaced, a rank's own processor is the limit, so all its traffic counts against one port.
    const shared: Wiring = { kind: 'shared', level: fabric.paced ? levelName : 'intraServer' };
    const hop = (rank: number, peer: number, direction: Resource['direction'], own: Rates): Hop => ({
      resource: this.port(rank, direction, isDedicated ? { kind: 'dedicated', peer } : shared),
      // No switch stands between the ends of a dedicated link, so the slower end sets the rate of both.
      msPerByte: msPerByte(isDedicated ? Math.min(near.bandwidthGBps, far.bandwidthGBps) : own.bandwidthGBps),
    });
    return {
      link: level.link,
      hops: [hop(sender, receiver, 'out', near), hop(receiver, sender, 'in', far)],
      latencyMs: Math.max(near.latencyUs, far.latencyUs) / 1000,
    };
  }

  /** The same route, but into another rank's port of the same kind. */
  redirect(route: Route, to: Seat): Route {
    const last = receiveHop(route);
    const resource = this.port(to.worldRank, 'in', last.resource);
    return { ...route, hops: route.hops.with(-1, { ...last, resource }) };
  }

  private levelBetween(from: Seat, to: Seat): LevelName {
    const { groupSize, interPod } = this.fabric;
    if (from.pod !== to.pod && interPod) return 'interPod';
    if (from.server !== to.server) return 'interServer';
    if (groupSize && Math.floor(from.device / groupSize) !== Math.floor(to.device / groupSize)) return 'interGroup';
    return 'intraServer';
  }

  /** The figures of a rank's end of its route to a peer. An override for the pair outranks one for the rank. */
  private ratesAt(rank: number, peer: number, level: Level): Rates {
    if (this.degraded.length === 0) return level;
    const own = this.fabric.overrides.filter(({ ranks }) => ranks.includes(rank));
    const ofRank = own.filter(({ ranks }) => ranks.length === 1);
    const ofPair = own.filter(({ ranks }) => ranks.length === 2 && ranks.includes(peer) && peer !== rank);
    let { bandwidthGBps, latencyUs } = level;
    for (const override of [...ofRank, ...ofPair]) {
      bandwidthGBps = override.bandwidthGBps ?? bandwidthGBps;
      latencyUs = override.latencyUs ?? latencyUs;
    }
    return { bandwidthGBps, latencyUs };
  }

  private port(rank: number, direction: Resource['direction'], wiring: Wiring): Resource {
    const ports = getOrInsert(this.ports[direction], rank, () => new Map<LevelName | number, Resource>());
    const name = wiring.kind === 'shared' ? wiring.level : wiring.peer;
    return getOrInsert(ports, name, () => ({ ...wiring, rank, direction }));
  }
}
