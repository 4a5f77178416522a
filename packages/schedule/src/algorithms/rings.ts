// Several rings side by side, each with an equal share of every slice.
import { range } from '@hccl/base';
import { defineAlgorithm, type Algorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import { wrap, type Parts, type Team } from '../team.js';
import { ring } from './ring.js';

/** `ordersOf` gives the members in the order of each ring. */
function ringsOf(name: string, ordersOf: (team: Team) => number[][]): Algorithm {
  function onEachRing(team: Team, write: (each: Team, share: (data: Slices) => Slices, order: number[]) => void): void {
    const orders = ordersOf(team);
    team.sideBySide(orders, (order, index) => {
      team.among(order, (each) => write(each, (data) => team.split(data, orders.length)(index), order));
    });
  }
  const byParts =
    (pattern: 'reduceScatter' | 'allGather' | 'scatter' | 'gather') =>
    (team: Team, part: Parts, root: number = 0): void =>
      onEachRing(team, (each, share, order) =>
        ring[pattern]!(each, (i) => share(part(order[wrap(i, team.size)])), order.indexOf(root)),
      );
  const byData =
    (pattern: 'broadcast' | 'reduce') =>
    (team: Team, data: Slices, root: number): void =>
      onEachRing(team, (each, share, order) => ring[pattern]!(each, share(data), order.indexOf(root)));
  return defineAlgorithm({
    name,
    reduceScatter: byParts('reduceScatter'),
    allGather: byParts('allGather'),
    scatter: byParts('scatter'),
    gather: byParts('gather'),
    broadcast: byData('broadcast'),
    reduce: byData('reduce'),
  });
}

/** Two rings in opposite directions. */
export const doubleRing = ringsOf('double-ring', ({ size }) =>
  [1, -1].map((direction) => range(size).map((i) => wrap(direction * i, size))),
);

/** As NCCL's Ring: a ring for each device of a server, and each leaves the server by another device's NIC. */
export const multiRing = ringsOf('multi-ring', (team) => {
  const servers = team.groups('server');
  const rings = servers.length === 1 ? 1 : Math.min(...servers.map(({ length }) => length));
  return range(rings).map((entry) =>
    servers.flatMap((members) => [...members.slice(entry), ...members.slice(0, entry)]),
  );
});
