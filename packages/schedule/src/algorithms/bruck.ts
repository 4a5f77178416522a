// Bruck: ⌈log₂ p⌉ steps. In an all-to-all, a block hops once for each set bit of the distance it must go.
import { defineAlgorithm } from '../algorithm.js';
import { several, type Slices } from '../slices.js';
import { doublingAllGather } from './nb.js';
import { distances } from './nonuniform.js';

export const bruck = defineAlgorithm({
  name: 'bruck',
  allGather: (team, part) => doublingAllGather(team, part, -1),
  allToAll(team, block) {
    for (const distance of distances(team.size)) {
      const leaving = (holder: number): Slices =>
        several(team.size, (way) => {
          const origin = holder - (way % distance);
          return way & distance ? block(origin, origin + way) : [];
        });
      team.step();
      team.send(team.rank + distance, leaving(team.rank));
      team.recv(team.rank - distance, leaving(team.rank - distance));
    }
  },
});
