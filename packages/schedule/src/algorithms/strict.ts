// A mesh whose owners reduce in rank order. It replaces every reducing algorithm under `deterministic: 'strict'`.
import { defineAlgorithm } from '../algorithm.js';
import { mesh, withEveryPeer } from './mesh.js';

export const strict = defineAlgorithm({
  name: 'strict',
  reduceScatter(team, part) {
    team.step();
    withEveryPeer(team, part, 'collect', () => part(team.rank));
  },
  allGather: mesh.allGather,
  gather: mesh.gather,
});
