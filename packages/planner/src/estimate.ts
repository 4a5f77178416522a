// A cheap stand-in for the simulator, from the steps of a few ranks.
import { largest, obtain, range, sum } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import { type Fabric, type Route, routeBetween } from '@hccl/fabric';
import {
  type Algorithm,
  chunkBytesOf,
  countOf,
  type Problem,
  type Schedule,
  scheduleOf,
  traitsOf,
  wrap,
} from '@hccl/schedule';
import { loopbackMs } from './loopback.js';

export interface PortLoad {
  link: string;
  bytes: number;
  ms: number;
}

export interface Estimate {
  /** With every overlap that could happen, which suits a search for what might win. */
  ms: number;
  /** Without the overlap of steps on different ports, which is the better guess where nothing is simulated. */
  likelyMs: number;
  steps: number;
  /** The port that is busy for longest. Unpaced, a choice does not need it, and it would be much of the work. */
  busiest(): PortLoad;
  /** Roughly how many tasks a simulation would take. */
  work: number;
  /** Equal for algorithms that have the same schedule here. */
  likeness: number;
}

/** All ranks of a small cluster; of a large one, those at the edges, where algorithms have their special cases. */
export function sampleRanks({ topology, root, collective }: Problem, fabric: Fabric): number[] {
  const size = topology.length;
  if (size <= (traitsOf(collective).rooted || !fabric.paced ? 8 : 4)) return range(size);
  const servers = serversOf(topology).sort((a, b) => a.length - b.length);
  const degraded = new Set(fabric.overrides.slice(0, 4).flatMap((override) => override.ranks));
  const ranks = [root, root + 1, root - 1, root + (size >> 1), servers[0][0], servers.at(-1)!.at(-1)!];
  // Unpaced, the mean load counts too, and the edges alone would misjudge it.
  if (!fabric.paced) for (const ninths of [2, 3, 5, 7]) ranks.push(Math.floor((ninths * size) / 9));
  return [
    ...new Set([
      ...ranks.map((rank) => wrap(rank, size)),
      ...range(size).filter((rank) => degraded.has(topology[rank].worldRank)),
    ]),
  ];
}

interface Port extends PortLoad {
  latencyMs: number;
  steps: Set<number>;
}

type Times = Pick<Estimate, 'ms' | 'likelyMs' | 'busiest'>;

function pacedEstimate(schedules: Map<number, Schedule>, problem: Problem, fabric: Fabric): Times {
  const { topology, elementBytes } = problem;
  const chunkBytes = chunkBytesOf(fabric);
  const ports: Port[] = [];
  /** For each step, how long its first chunks take to get through. */
  const fills: number[] = [];
  for (const [rank, schedule] of schedules) {
    const routes = new Map<number, Route>();
    const own = new Map<number, Port>();
    schedule.forEach(({ transfers, fenced }, step) => {
      const filling = new Map<Port, number>();
      fills[step] ??= 0;
      for (const { action, peer, slices } of transfers) {
        const route = obtain(routes, peer, () => routeBetween(fabric, topology[rank], topology[peer]));
        const { link, latencyMs } = route;
        const port = obtain(own, 2 * route.sendPort + (action === 'send' ? 1 : 0), (): Port => ({
          link,
          latencyMs,
          bytes: 0,
          ms: 0,
          steps: new Set(),
        }));
        const bytes = countOf(slices) * elementBytes;
        const fill = (filling.get(port) ?? 0) + (fenced ? bytes : Math.min(bytes, chunkBytes)) * route.sendMsPerByte;
        filling.set(port, fill);
        fills[step] = Math.max(fills[step], latencyMs + fill);
        port.bytes += bytes;
        port.ms += bytes * route.sendMsPerByte;
        port.steps.add(step);
      }
    });
    for (const port of own.values()) ports.push(port);
  }
  // Ranks outside the sample may be at work in a step where those in it are idle.
  const cheapest =
    schedules.size === topology.length
      ? 0
      : fills.reduce((least, fill) => (fill > 0 && (fill < least || !least) ? fill : least), 0);
  const costs = fills.map((fill) => fill || cheapest);
  const path = sum(costs);
  const around = (port: Port): number => {
    const steps = [...port.steps];
    return port.ms + port.latencyMs + path - sum(costs.slice(steps[0], steps[steps.length - 1] + 1));
  };
  const { link, bytes, ms } = ports.reduce((most: PortLoad, port) => (port.ms > most.ms ? port : most), {
    link: '',
    bytes: 0,
    ms: 0,
  });
  const between = (port: Port): number =>
    port.ms + port.latencyMs + sum(costs.filter((_, step) => !port.steps.has(step)));
  return {
    ms: Math.max(path, largest(ports.map(around))),
    likelyMs: Math.max(path, largest(ports.map(between))),
    busiest: () => ({ link, bytes, ms }),
  };
}

function unpacedEstimate(schedules: Map<number, Schedule>, problem: Problem, fabric: Fabric): Times {
  const ms = loopbackMs([...schedules.values()], problem);
  return { ms, likelyMs: ms, busiest: () => pacedEstimate(schedules, problem, fabric).busiest() };
}

export function estimateRound(
  algorithm: Algorithm,
  problem: Problem,
  fabric: Fabric,
  sample: number[] = sampleRanks(problem, fabric),
): Estimate {
  const schedules = new Map(sample.map((rank) => [rank, scheduleOf(algorithm, problem, rank)]));
  const perChunk = chunkBytesOf(fabric) / problem.elementBytes;
  let likeness = 0;
  let chunks = 0;
  const mix = (value: number): number => (likeness = (Math.imul(likeness ^ (likeness >>> 15), 0x2c1b3c6d) + value) | 0);
  for (const schedule of schedules.values()) {
    for (const { transfers, fenced } of schedule) {
      if (transfers.length > 0) mix(fenced && schedule.length > 1 ? 1 : 2);
      for (const { action, peer, slices } of transfers) {
        if (action === 'send') mix(peer + 65536 * countOf(slices));
        for (const { start, end } of slices) chunks += Math.ceil((end - start) / perChunk);
      }
    }
  }
  return {
    ...(fabric.paced ? pacedEstimate : unpacedEstimate)(schedules, problem, fabric),
    steps: largest([...schedules.values()].map((schedule) => schedule.length)),
    work: (chunks / sample.length) * problem.topology.length,
    likeness,
  };
}
