// What NHR and NB share. They mirror each other: NHR reduces towards lower ranks (-1), NB towards higher ones (+1).
import { range } from '@hccl/base';
import { several, type Slices } from '../slices.js';
import { type Parts, type Team, wrap } from '../team.js';

type Direction = 1 | -1;

/** 1, 2, 4... for ⌈log₂ size⌉ steps. */
export const distances = (size: number): number[] => range(Math.ceil(Math.log2(size))).map((k) => 2 ** k);

/** The parts that go to `member` in the step at `distance`: its own, and those it passes on later. */
function load(team: Team, part: Parts, member: number, distance: number, direction: Direction): Slices {
  const count = Math.floor((team.size - 1 + distance) / (2 * distance));
  return several(count, (i) => part(member + direction * i * 2 * distance));
}

export function reduceScatter(team: Team, part: Parts, direction: Direction): void {
  for (const distance of distances(team.size)) {
    const to = team.rank + direction * distance;
    team.step();
    team.send(to, load(team, part, to, distance, direction));
    team.recvReduce(team.rank - direction * distance, load(team, part, team.rank, distance, direction));
  }
}

/** A tree in which the members reached double each step. `loadOf` is what the member at a place gets. */
export function spread(
  team: Team,
  root: number,
  direction: Direction,
  loadOf: (place: number, distance: number) => Slices,
): void {
  const place = wrap(direction * (team.rank - root), team.size);
  for (const distance of distances(team.size)) {
    team.step();
    if (place < distance && place + distance < team.size)
      team.send(team.rank + direction * distance, loadOf(place + distance, distance));
    if (place >= distance && place < 2 * distance) team.recv(team.rank - direction * distance, loadOf(place, distance));
  }
}

export function scatter(team: Team, part: Parts, root: number, direction: Direction): void {
  spread(team, root, direction, (place, distance) =>
    several(Math.ceil((team.size - place) / (2 * distance)), (i) =>
      part(root + direction * (place + i * 2 * distance)),
    ),
  );
}
