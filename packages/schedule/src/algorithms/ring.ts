// Each member sends only to the next, for p - 1 steps.
import { defineAlgorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import { type Team, wrap } from '../team.js';

/** Passes all the data once round the ring, starting at `first`. */
function chain(team: Team, data: Slices, first: number, action: 'recv' | 'recvReduce'): void {
  const place = wrap(team.rank - first, team.size);
  for (let s = 0; s < team.size - 1; s++) {
    team.step();
    if (place === s) team.send(team.rank + 1, data);
    if (place === s + 1) team[action](team.rank - 1, data);
  }
}

export const ring = defineAlgorithm({
  name: 'ring',
  reduceScatter(team, part) {
    for (let s = 0, r = team.rank; s < team.size - 1; s++) {
      team.step();
      team.send(r + 1, part(r - 1 - s));
      team.recvReduce(r - 1, part(r - 2 - s));
    }
  },
  allGather(team, part) {
    for (let s = 0, r = team.rank; s < team.size - 1; s++) {
      team.step();
      team.send(r + 1, part(r - s));
      team.recv(r - 1, part(r - 1 - s));
    }
  },
  // The farthest member's part goes first.
  scatter(team, part, root) {
    const place = wrap(team.rank - root, team.size);
    for (let s = 0, r = team.rank; s < team.size - 1; s++) {
      team.step();
      if (place <= s) team.send(r + 1, part(r - 1 - s));
      if (place > 0 && place <= s + 1) team.recv(r - 1, part(r - 2 - s));
    }
  },
  gather(team, part, root) {
    const place = wrap(team.rank - root - 1, team.size);
    for (let s = 0, r = team.rank; s < team.size - 1; s++) {
      team.step();
      if (r !== root && s <= place) team.send(r + 1, part(r - s));
      if (s < place) team.recv(r - 1, part(r - 1 - s));
    }
  },
  broadcast: (team, data, root) => chain(team, data, root, 'recv'),
  reduce: (team, data, root) => chain(team, data, root + 1, 'recvReduce'),
});
