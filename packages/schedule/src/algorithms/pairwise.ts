// One peer at a time each way, so that no port ever carries two flows.
import { defineAlgorithm } from '../algorithm.js';

export const pairwise = defineAlgorithm({
  name: 'pairwise',
  allToAll(team, block) {
    for (let k = 1, r = team.rank; k < team.size; k++) {
      team.fencedStep();
      team.send(r + k, block(r, r + k));
      team.recv(r - k, block(r - k, r));
    }
  },
});
