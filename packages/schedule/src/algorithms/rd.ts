// Recursive doubling: partners swap the whole vector, at twice the distance each step.
import { defineAlgorithm } from '../algorithm.js';
import { Folding } from './folding.js';

export const rd = defineAlgorithm({
  name: 'rd',
  allReduce(team, data) {
    const folding = new Folding(team);
    folding.foldIn('recvReduce', () => data);
    folding.onCore((core) => {
      for (let distance = 1; distance < core.size; distance *= 2) {
        core.step();
        core.send(core.rank ^ distance, data);
        core.recvReduce(core.rank ^ distance, data);
      }
    });
    folding.foldOut(() => data);
  },
});
