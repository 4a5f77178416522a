// Recursive halving-doubling: partners swap half of what they hold, at half the distance each step.
import { KIB } from '@hccl/base';
import { defineAlgorithm } from '../algorithm.js';
import { ofEach, several, type Slices } from '../slices.js';
import type { Parts, Team } from '../team.js';
import { Folding } from './folding.js';

/** The aligned run of `length` parts that holds member v's. */
const run = (part: Parts, v: number, length: number): Slices => several(length, (i) => part(v - (v % length) + i));

/**
 * Of what a step brings, some members pass on the first half and others the second. Those that began early would take
 * turns at their port with the step before, and hold up their partners by a third. So large steps wait for each other.
 */
const MIN_FENCED_BYTES = 16 * KIB;

function halve(core: Team, part: Parts): void {
  for (let distance = core.size / 2; distance >= 1; distance /= 2) {
    const partner = core.rank ^ distance;
    const leaving = run(part, partner, distance);
    if (2 * distance < core.size && core.bytesOf(leaving) >= MIN_FENCED_BYTES) core.fencedStep();
    else core.step();
    core.send(partner, leaving);
    core.recvReduce(partner, run(part, core.rank, distance));
  }
}

const double = (core: Team, part: Parts): void => core.backwards('recv', (back) => halve(back, part));

/** A binomial tree, largest distance first. `load` is what a member gets, with `distance` members beneath it. */
function fanOut(core: Team, root: number, load: (member: number, distance: number) => Slices): void {
  for (let distance = core.size / 2; distance >= 1; distance /= 2) {
    const place = (core.rank ^ root) % (2 * distance);
    core.step();
    if (place === 0) core.send(core.rank ^ distance, load(core.rank ^ distance, distance));
    if (place === distance) core.recv(core.rank ^ distance, load(core.rank, distance));
  }
}

const pairedParts =
  (folding: Folding, part: Parts): Parts =>
  (v) =>
    ofEach(folding.standsFor(v), part);

function reduceScatter(team: Team, part: Parts): void {
  const folding = new Folding(team);
  folding.foldIn('recvReduce', () => several(team.size, part));
  folding.onCore((core) => halve(core, pairedParts(folding, part)));
  folding.foldOut(part);
}

function scatter(team: Team, part: Parts, root: number): void {
  const folding = new Folding(team, root);
  folding.onCore((core) => fanOut(core, folding.core.indexOf(root), (v, n) => run(pairedParts(folding, part), v, n)));
  folding.foldOut(part);
}

export const rhd = defineAlgorithm({
  name: 'rhd',
  reduceScatter,
  allGather: (team, part) => team.backwards('recv', (back) => reduceScatter(back, part)),
  scatter,
  gather: (team, part, root) => team.backwards('recv', (back) => scatter(back, part, root)),
  allReduce(team, data) {
    const folding = new Folding(team);
    const part = team.split(data, folding.core.length);
    folding.foldIn('recvReduce', () => data);
    folding.onCore((core) => halve(core, part));
    folding.onCore((core) => double(core, part));
    folding.foldOut(() => data);
  },
  broadcast(team, data, root) {
    const folding = new Folding(team, root);
    folding.onCore((core) => fanOut(core, folding.core.indexOf(root), () => data));
    folding.foldOut(() => data);
  },
  reduce(team, data, root) {
    const folding = new Folding(team, root);
    const part = team.split(data, folding.core.length);
    folding.foldIn('recvReduce', () => data);
    folding.onCore((core) => halve(core, part));
    folding.onCore((core) =>
      core.backwards('recv', (back) => fanOut(back, folding.core.indexOf(root), (v, n) => run(part, v, n))),
    );
  },
});
