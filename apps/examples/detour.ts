// A ring that finds its slowest link by itself, and goes round it. This fabric has one between ranks 1 and 2.
// npx hccl bench allreduce --ranks 4 --fabric rank-tables/slow-link.fabric.json --plugin apps/examples/detour.ts --algo detour,ring --bytes 4M
import { builtIn, defineAlgorithm, type Slices, type Team } from 'hccl-node/algorithms';

const ring = builtIn('ring');
/** In a smaller ring, all members are neighbours. */
const MIN_SIZE = 4;

/** All members ask the same questions, and so find the same order. */
function orderOf(team: Team, data: Slices): number[] {
  const members = [...Array(team.size).keys()];
  const timeUs = (from: number): number => {
    const { bandwidthGBps, latencyUs, stepUs } = team.link(from, from + 1);
    return latencyUs + stepUs + team.bytesOf(data) / team.size / (1000 * bandwidthGBps);
  };
  const times = members.map(timeUs);
  const from = times.indexOf(Math.max(...times));
  // The member at the far end of that link changes places with the next, so that the two ends are no neighbours.
  return members.map((place) => (from + ([0, 2, 1][place] ?? place)) % team.size);
}

export default defineAlgorithm({
  name: 'detour',
  fits: (size: number) => size >= MIN_SIZE,
  // Small calls are bound by the number of steps, so `auto` need not weigh a ring for them.
  minBytes: 64 * 1024,
  allReduce: (team, data) => team.among(orderOf(team, data), (reordered) => ring.allReduce(reordered, data)),
});
