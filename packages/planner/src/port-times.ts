// What a schedule costs on a paced network, without simulating it. Chunks of different steps overlap, so a call lasts
// about as long as its busiest port, plus the time that the first chunks take to get through the other steps.
import { ascending, getOrInsert, largest, sum } from '@hccl/base';
import { type Network, occupancyMs, type Resource, type Route, sendHop } from '@hccl/fabric';
import { countOf, loweringStyleFor, type Problem, type Step } from '@hccl/schedule';

export interface PortLoad {
  link: string;
  bytes: number;
  ms: number;
}

interface Port extends PortLoad {
  latencyMs: number;
  /** Those in which it is used, in order. */
  steps: Set<number>;
}

export interface PortTimes {
  /** With every overlap that could happen. */
  hopefulMs: number;
  /** Without the overlap of steps on different ports. */
  likelyMs: number;
  busiest: PortLoad;
}

/** Gives one rank's ports, and raises each step's `fillMs` to the time that this rank's first chunks take in it. */
function loadPorts(rank: number, steps: Step[], problem: Problem, network: Network, fillMs: number[]): Port[] {
  const { topology, elementBytes } = problem;
  const { chunkBytes } = loweringStyleFor(network);
  const routes = new Map<number, Route>();
  const ports: Port[] = [];
  // A port is taken to receive at the rate at which it sends, so that one route serves both ways.
  const [sending, receiving] = [new Map<Resource, Port>(), new Map<Resource, Port>()];
  steps.forEach(({ transfers, fenced }, step) => {
    const filledMs = new Map<Port, number>();
    fillMs[step] ??= 0;
    for (const { action, peer, slices } of transfers) {
      const route = getOrInsert(routes, peer, () => network.route(topology[rank], topology[peer]));
      const { link, latencyMs } = route;
      const hop = sendHop(route);
      const port = getOrInsert(action === 'send' ? sending : receiving, hop.resource, () => {
        ports.push({ link, latencyMs, bytes: 0, ms: 0, steps: new Set() });
        return ports.at(-1)!;
      });
      const bytes = countOf(slices) * elementBytes;
      const firstBytes = fenced ? bytes : Math.min(bytes, chunkBytes);
      const ownFillMs = (filledMs.get(port) ?? 0) + occupancyMs(hop, firstBytes);
      filledMs.set(port, ownFillMs);
      fillMs[step] = Math.max(fillMs[step], latencyMs + ownFillMs);
      port.bytes += bytes;
      port.ms += occupancyMs(hop, bytes);
      port.steps.add(step);
    }
  });
  return ports;
}

/** `sample` has the steps of some ranks, or of all. */
export function portTimes(sample: Map<number, Step[]>, problem: Problem, network: Network): PortTimes {
  const fillMs: number[] = [];
  const ports = [...sample].flatMap(([rank, steps]) => loadPorts(rank, steps, problem, network, fillMs));

  // Ranks outside the sample may be at work in a step where those in it are idle.
  const isWhole = sample.size === problem.topology.length;
  const idleStepMs = isWhole ? 0 : (ascending(fillMs).find((ms) => ms > 0) ?? 0);
  const stepMs = fillMs.map((ms) => (ms > 0 ? ms : idleStepMs));
  const pathMs = sum(stepMs);

  const withStepsAround = ({ ms, latencyMs, steps }: Port): number => {
    const used = [...steps];
    return ms + latencyMs + pathMs - sum(stepMs.slice(used[0], used.at(-1)! + 1));
  };
  const withAllOtherSteps = ({ ms, latencyMs, steps }: Port): number =>
    ms + latencyMs + sum(stepMs.filter((_, step) => !steps.has(step)));

  let busiest: PortLoad = { link: '', bytes: 0, ms: 0 };
  for (const { link, bytes, ms } of ports) if (ms > busiest.ms) busiest = { link, bytes, ms };
  return {
    hopefulMs: Math.max(pathMs, largest(ports.map(withStepsAround))),
    likelyMs: Math.max(pathMs, largest(ports.map(withAllOtherSteps))),
    busiest,
  };
}
