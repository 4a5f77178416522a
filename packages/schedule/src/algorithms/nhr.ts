// Nonuniform hierarchical ring: ⌈log₂ p⌉ steps for any p, with the largest transfers between neighbours.
import { defineAlgorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import { type Parts, type Team, wrap } from '../team.js';
import { distances, reduceScatter, scatter } from './nonuniform.js';

// Up to these sizes HCCL sends the whole vector through one tree.
const SMALL_ALL_REDUCE = 256 * 1024;
const SMALL_BROADCAST = 2 * 1024 * 1024;

const allGather = (team: Team, part: Parts): void => team.backwards('recv', (back) => reduceScatter(back, part, -1));

function treeBroadcast(team: Team, data: Slices, root: number): void {
  const place = wrap(team.rank - root, team.size);
  for (const distance of distances(team.size).reverse()) {
    team.step();
    if (place % (2 * distance) === 0 && place + distance < team.size) team.send(team.rank + distance, data);
    if (place % (2 * distance) === distance) team.recv(team.rank - distance, data);
  }
}

const treeReduce = (team: Team, data: Slices, root: number): void =>
  team.backwards('reduce', (back) => treeBroadcast(back, data, root));

const sliced = defineAlgorithm({
  name: 'nhr',
  reduceScatter: (team, part) => reduceScatter(team, part, -1),
  allGather,
  scatter: (team, part, root) => scatter(team, part, root, -1),
  gather: (team, part, root) => team.backwards('recv', (back) => scatter(back, part, root, -1)),
});

export const nhr = defineAlgorithm({
  ...sliced,
  allReduce(team, data) {
    if (team.bytesOf(data) > SMALL_ALL_REDUCE) return sliced.allReduce!(team, data);
    treeReduce(team, data, 0);
    treeBroadcast(team, data, 0);
  },
  broadcast: (team, data, root) =>
    (team.bytesOf(data) > SMALL_BROADCAST ? sliced.broadcast! : treeBroadcast)(team, data, root),
  reduce: (team, data, root) => (team.bytesOf(data) > SMALL_ALL_REDUCE ? sliced.reduce! : treeReduce)(team, data, root),
});
