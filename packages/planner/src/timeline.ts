// When each link carries each step of a round, in the simulator.
import { getOrInsert } from '@hccl/base';
import type { Network } from '@hccl/fabric';
import type { Algorithm, Problem } from '@hccl/schedule';
import { type Departure, Simulator } from './simulator.js';

/** Chunks that are less than this apart left back to back. */
const GAP_MS = 1e-6;

/** Gives the round's time, and a list for each pair of ranks. Chunks of one step that leave back to back count as one. */
export function timelineOf(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
): { ms: number; links: Departure[][] } {
  const { topology } = problem;
  const simulator = new Simulator(topology, network);
  const byPair = new Map<number, Departure[]>();
  simulator.onDeparture = (departure): void => {
    const { from, to, step, bytes, startMs, endMs } = departure;
    const earlier = getOrInsert(byPair, from * topology.length + to, () => []);
    const last = earlier.at(-1);
    if (last?.step === step && startMs - last.endMs < GAP_MS) Object.assign(last, { bytes: last.bytes + bytes, endMs });
    else earlier.push(departure);
  };
  const ms = simulator.run(algorithm, problem);
  return { ms, links: [...byPair].sort(([a], [b]) => a - b).map(([, departures]) => departures) };
}
