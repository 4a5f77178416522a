// The root deals with every other member directly, in one step.
import { defineAlgorithm } from '../algorithm.js';
import type { Parts, Team } from '../team.js';

function scatter(team: Team, part: Parts, root: number): void {
  team.step();
  if (team.rank !== root) team.recv(root, part(team.rank));
  else for (const peer of team.peers()) team.send(peer, part(peer));
}

export const star = defineAlgorithm({
  name: 'star',
  scatter,
  gather: (team, part, root) => team.backwards('recv', (back) => scatter(back, part, root)),
  broadcast: (team, data, root) => scatter(team, () => data, root),
  reduce: (team, data, root) => team.backwards('reduce', (back) => scatter(back, () => data, root)),
});
