// Double binary tree: each of two trees carries half of the data, so every member both sends and receives.
import { range } from '@hccl/base';
import { defineAlgorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import { type Team, wrap } from '../team.js';
import { distances } from './nonuniform.js';

/** Member 0 is the top, odd members are leaves, and a member's height is its lowest set bit. */
function parentOf(member: number, size: number): number {
  const height = member & -member;
  const above = (member ^ height) | (2 * height);
  return above < size ? above : member ^ height;
}

function down(tree: Team, data: Slices, skip: number = 0): void {
  const children = range(tree.size).filter(
    (member) => member > 0 && member !== skip && parentOf(member, tree.size) === tree.rank,
  );
  for (const height of distances(tree.size).reverse()) {
    tree.step();
    for (const child of children) if ((child & -child) === height) tree.send(child, data);
    if ((tree.rank & -tree.rank) === height && tree.rank !== skip) tree.recv(parentOf(tree.rank, tree.size), data);
  }
}

/** The second tree is the first mirrored, or shifted by one for an odd size, so that its inner members are the first's leaves. */
function onBothTrees(
  team: Team,
  data: Slices,
  root: number,
  write: (tree: Team, half: Slices, rootAt: number) => void,
): void {
  const { size } = team;
  const orders = [range(size), range(size).map((i) => (size % 2 ? i + 1 : size - 1 - i))];
  team.sideBySide(orders, (order, index) => {
    const members = order.map((i) => wrap(root + i, size));
    team.among(members, (tree) => write(tree, team.split(data, 2)(index), members.indexOf(root)));
  });
}

function broadcast(team: Team, data: Slices, root: number): void {
  onBothTrees(team, data, root, (tree, half, rootAt) => {
    if (rootAt !== 0) {
      tree.step();
      if (tree.rank === rootAt) tree.send(0, half);
      if (tree.rank === 0) tree.recv(rootAt, half);
    }
    down(tree, half, rootAt);
  });
}

export const tree = defineAlgorithm({
  name: 'tree',
  broadcast,
  reduce: (team, data, root) => team.backwards('reduce', (back) => broadcast(back, data, root)),
  allReduce(team, data) {
    onBothTrees(team, data, 0, (each, half) => {
      each.backwards('reduce', (back) => down(back, half));
      down(each, half);
    });
  },
});
