// Real links outrun any machine, so with little dilation every chunk is late, whatever pacing does. A job that is not
// paced in full saves that work. All ranks must agree on when, so these rules go by the fabric and never by a clock.
import { largest } from '@hccl/base';
import type { Link, Topology } from '@hccl/cluster';
import { LEVEL_NAMES } from './fabric-schema.js';
import type { Network } from './network.js';
import { linkOf } from './route.js';

/** No machine moves bytes between two processes faster than this, or makes a hop in less time. */
const MACHINE = { bandwidthGBps: 12, hopUs: 10 };

/** In the order of their seats, neighbours cross every boundary that there is, and so meet every level. */
function linksOf(network: Network, topology: Topology): Link[] {
  const seats = topology.toSorted((a, b) => a.pod - b.pod || a.server - b.server || a.device - b.device);
  return seats.slice(1).map((seat, i) => linkOf(network.route(seats[i], seat)));
}

/** Whether every link of a communicator moves bytes faster than the machine, so that small chunks would emulate nothing. */
export function outrunsMachine(network: Network, topology: Topology, dilation: number): boolean {
  if (!network.paced || topology.length === 1 || network.hasSharedLinksOn(topology)) return false;
  const { overrides, regimes } = network.fabric;
  // The worst of all regimes counts, since the ranks of an uneven call may not be in the same one.
  const efficiencies = regimes.flatMap((regime) => LEVEL_NAMES.map((level) => regime[level]?.efficiency ?? 1));
  const share = Math.min(1, ...efficiencies) / dilation;
  const links = [...linksOf(network, topology), ...overrides];
  return links.every(({ bandwidthGBps = Infinity }) => bandwidthGBps * share >= MACHINE.bandwidthGBps);
}

/** Whether every hop takes less time than the machine's. `network` has the costs of one call. */
export function hasQuickHops(network: Network, topology: Topology, dilation: number): boolean {
  const { fabric, regime, callMs } = network;
  // An override or a ramp can make a hop longer than its link's figures say.
  const hasRamp = LEVEL_NAMES.some((level) => regime[level]?.rampBytes ?? fabric[level]?.rampBytes);
  if (hasRamp || fabric.overrides.length > 0) return false;
  const hopUs = largest(linksOf(network, topology).map(({ latencyUs, stepUs }) => latencyUs + stepUs));
  return (1000 * callMs + hopUs) * dilation <= MACHINE.hopUs;
}
