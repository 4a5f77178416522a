// Real links outrun any machine, so with little dilation every chunk is late, whatever pacing does. This tells when that
// is certain, and pacing can save itself the work. All ranks must agree, so it goes by the fabric and never by a clock.
import { getOrInsert, largest } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { LEVEL_NAMES, linkOf, type Network, type Route } from '@hccl/fabric';

/** What no machine achieves between two processes. */
export interface HostLimits {
  bandwidthGBps: number;
  hopUs: number;
}

export const SOCKET_LIMITS: HostLimits = { bandwidthGBps: 12, hopUs: 10 };

/** One communicator's links against the limits. */
export class Headroom {
  /** By network: the largest dilation at which all its chunks would be late. */
  private readonly maxLateDilations = new Map<Network, number>();
  private slowestGBps: number | undefined;

  constructor(
    private readonly network: Network,
    private readonly topology: Topology,
    private readonly limits: HostLimits,
  ) {}

  /** Whether every link moves bytes faster than the machine. Small chunks would then emulate nothing. */
  outrunsMachine(dilation: number): boolean {
    return dilation > 0 && dilation <= this.maxDilationByBandwidth();
  }

  /** Whether every hop is also quicker than the machine's, so that nothing would ever wait for a deadline. */
  isAlwaysLate(network: Network, dilation: number): boolean {
    return dilation > 0 && dilation <= getOrInsert(this.maxLateDilations, network, () => this.maxLateDilation(network));
  }

  private maxLateDilation(network: Network): number {
    const byBandwidth = this.maxDilationByBandwidth();
    const routes = byBandwidth > 0 ? this.routesIn(network) : [];
    if (routes.length === 0) return 0;
    // An override or a ramp can make a hop longer than the figures below say.
    if (network.degraded.length > 0 || routes.some(({ rampBytes }) => rampBytes > 0)) return 0;
    const hopUs =
      1000 * network.callMs + largest(routes.map(linkOf).map(({ latencyUs, stepUs }) => latencyUs + stepUs));
    return Math.min(byBandwidth, this.limits.hopUs / hopUs);
  }

  private maxDilationByBandwidth(): number {
    const { network, topology, limits } = this;
    if (topology.length === 1 || network.hasSharedLinksOn(topology)) return 0;
    return (this.slowestGBps ??= this.findSlowestGBps()) / limits.bandwidthGBps;
  }

  /** Over all regimes, since the ranks of an uneven call may not be in the same one. */
  private findSlowestGBps(): number {
    const { overrides, regimes } = this.network.fabric;
    const efficiencies = regimes.flatMap((regime) => LEVEL_NAMES.map((level) => regime[level]?.efficiency ?? 1));
    const links = [...this.routesIn(this.network).map(linkOf), ...overrides];
    const slowest = links.reduce((least, { bandwidthGBps = Infinity }) => Math.min(least, bandwidthGBps), Infinity);
    return slowest * Math.min(1, ...efficiencies);
  }

  /** In the order of their seats, neighbours cross every boundary that there is, and so meet every level. */
  private routesIn(network: Network): Route[] {
    const seats = this.topology.toSorted((a, b) => a.pod - b.pod || a.server - b.server || a.device - b.device);
    return seats.slice(1).map((seat, i) => network.route(seats[i], seat));
  }
}
