// Two rings in opposite directions, each with half of every slice.
import { range } from '@hccl/base';
import { defineAlgorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import { type Parts, type Team, wrap } from '../team.js';
import { ring } from './ring.js';

/** Runs `write` on the ring and on its reverse. `flip` maps members to that ring's numbering, and back. */
function bothWays(
  team: Team,
  write: (way: Team, half: (data: Slices) => Slices, flip: (i: number) => number) => void,
): void {
  team.sideBySide([1, -1], (direction, index) => {
    const flip = (i: number): number => wrap(direction * i, team.size);
    team.among(range(team.size).map(flip), (way) => write(way, (data) => team.split(data, 2)(index), flip));
  });
}

const byParts =
  (pattern: 'reduceScatter' | 'allGather' | 'scatter' | 'gather') =>
  (team: Team, part: Parts, root: number = 0): void =>
    bothWays(team, (way, half, flip) => ring[pattern]!(way, (i) => half(part(flip(i))), flip(root)));

const byData =
  (pattern: 'broadcast' | 'reduce') =>
  (team: Team, data: Slices, root: number): void =>
    bothWays(team, (way, half, flip) => ring[pattern]!(way, half(data), flip(root)));

export const doubleRing = defineAlgorithm({
  name: 'double-ring',
  reduceScatter: byParts('reduceScatter'),
  allGather: byParts('allGather'),
  scatter: byParts('scatter'),
  gather: byParts('gather'),
  broadcast: byData('broadcast'),
  reduce: byData('reduce'),
});
