// Nonuniform Bruck: NHR's costs, but every step of both phases sends upwards, twice as far as the last.
import { defineAlgorithm } from '../algorithm.js';
import { several } from '../slices.js';
import type { Parts, Team } from '../team.js';
import { distances, reduceScatter, scatter, spread } from './nonuniform.js';

const MIN_SLICE_BYTES = 128 * 1024;
/** What a 20 GB/s link moves in HCCL's 60 µs for a step. */
const STEP_BYTES = 1.2e6;

export function doublingAllGather(team: Team, part: Parts, direction: 1 | -1): void {
  for (const distance of distances(team.size)) {
    const count = Math.min(distance, team.size - distance);
    const from = team.rank - direction * distance;
    team.step();
    team.send(
      team.rank + direction * distance,
      several(count, (i) => part(team.rank - direction * i)),
    );
    team.recv(
      from,
      several(count, (i) => part(from - direction * i)),
    );
  }
}

function treeLimit(size: number): number {
  const steps = distances(size).length;
  if (size === 2) return Infinity;
  return STEP_BYTES * (size <= 4 ? size : Math.floor((2 * steps - 2) / (steps - 2)));
}

const sliced = defineAlgorithm({
  name: 'nb',
  reduceScatter: (team, part) => reduceScatter(team, part, 1),
  allGather: (team, part) => doublingAllGather(team, part, 1),
  scatter: (team, part, root) => scatter(team, part, root, 1),
  gather: (team, part, root) => team.backwards('recv', (back) => scatter(back, part, root, 1)),
});

export const nb = defineAlgorithm({
  ...sliced,
  allReduce(team, data) {
    const part = team.split(data, team.size, MIN_SLICE_BYTES);
    sliced.reduceScatter!(team, part);
    sliced.allGather!(team, part);
  },
  broadcast(team, data, root) {
    if (team.bytesOf(data) < treeLimit(team.size)) spread(team, root, 1, () => data);
    else sliced.broadcast!(team, data, root);
  },
});
