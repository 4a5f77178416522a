// What a schedule costs on a paced network, without simulating it. Chunks of different steps overlap, so a call lasts
// about as long as its busiest port or shared link, plus the time that the first chunks take to get through the other
// steps.
import { ascending, getOrInsert, largest, runningTotals, sum } from '@hccl/base';
import { isUplink, occupancyMs, stretchOf, type Network, type NetworkLink } from '@hccl/fabric';
import type { Problem, Step } from '@hccl/schedule';
import { eachUse, type Sample, type Use } from './sample.js';

export interface LinkLoad {
  /** The kind of link, such as `roce`, or `uplink`. */
  link: string;
  bytes: number;
  ms: number;
}

interface Port extends LinkLoad {
  latencyMs: number;
  steps: Map<number, PortStep>;
}

/** One step's use of one port. */
interface PortStep {
  /** How long all its chunks hold the port, and how long the first ones do. */
  ms: number;
  fillMs: number;
  crossesUplink: boolean;
}

export interface PortTimes {
  /** With every overlap that could happen. */
  hopefulMs: number;
  /** Without the overlap of steps on different ports. */
  likelyMs: number;
  busiest: LinkLoad;
}

/** `steps` are those of the ranks in `sample`, in the same order. */
export function portTimes(
  sample: Sample,
  steps: Step[][],
  problem: Problem,
  network: Network,
  chunkBytes: number,
): PortTimes {
  const ports = new Map<NetworkLink, Port>();
  // For each step, the longest that any first chunks take in it.
  const fillMs = new Array<number>(largest(steps.map(({ length }) => length))).fill(0);
  // For each step, the longest that any uplink is busy in it.
  const uplinkMs = [...fillMs];
  const add = ({ step, route, hop, bytes, weight, paysStep, paysPeer, isFenced }: Use): void => {
    const { latencyMs } = route;
    const link = isUplink(hop) ? 'uplink' : route.medium;
    const port = getOrInsert(ports, hop.link, () => ({ link, latencyMs, bytes: 0, ms: 0, steps: new Map() }));
    const stretch = stretchOf(route, bytes);
    const setupMs = (paysStep ? route.stepMs : 0) + (paysPeer ? route.peerMs : 0);
    const firstBytes = isFenced ? bytes : Math.min(bytes, chunkBytes);
    const ms = setupMs + weight * occupancyMs(hop, { bytes, stretch });
    const own = getOrInsert(port.steps, step, () => ({ ms: 0, fillMs: 0, crossesUplink: false }));
    own.ms += ms;

    own.fillMs += setupMs + weight * occupancyMs(hop, { bytes: firstBytes, stretch });
    own.crossesUplink ||= route.hops.some(isUplink);
    port.bytes += weight * bytes;
    port.ms += ms;
    fillMs[step] = Math.max(fillMs[step], latencyMs + own.fillMs);

    if (isUplink(hop)) uplinkMs[step] = Math.max(uplinkMs[step], own.ms);
  };
  [...sample].forEach((entry, i) => eachUse(problem, network, entry, steps[i], add));

  // Ranks outside the sample may be at work in a step where those in it are idle.
  const isWhole = sample.size === problem.topology.length;
  const idleStepMs = isWhole ? 0 : (ascending(fillMs).find((ms) => ms > 0) ?? 0);
  const stepMs = fillMs.map((ms) => (ms > 0 ? ms : idleStepMs));
  const msBefore = [0, ...runningTotals(stepMs)];
  const pathMs = msBefore.at(-1)!;

  const times: PortTimes = { hopefulMs: pathMs, likelyMs: pathMs, busiest: { link: '', bytes: 0, ms: 0 } };
  for (const { link, bytes, ms, latencyMs, steps: own } of ports.values()) {
    const used = ascending(own.keys());
    // A port's later steps need what its earlier ones have sent over an uplink, so it waits for a slower one.
    const waitMs = sum(
      [...own].map(([step, each]) => (each.crossesUplink ? Math.max(0, uplinkMs[step] - each.ms) : 0)),
    );
    const withAllStepsMs = ms + latencyMs + pathMs;
    times.hopefulMs = Math.max(times.hopefulMs, withAllStepsMs - (msBefore[used.at(-1)! + 1] - msBefore[used[0]]));
    times.likelyMs = Math.max(times.likelyMs, withAllStepsMs + waitMs - sum(used.map((step) => stepMs[step])));
    if (ms > times.busiest.ms) times.busiest = { link, bytes, ms };
  }

  return times;
}
