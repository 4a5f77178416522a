// The `sendrecv` test of nccl-tests, in which each rank sends to the next, as a schedule that can be predicted.
import { range } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Algorithm, Problem } from '@hccl/schedule';

/** It moves only the blocks from each rank to the next, and so is no real all-to-all. */
export const shift: Algorithm = {
  name: 'direct',
  allToAll(team, block) {
    team.step();
    team.send(team.rank + 1, block(team.rank, team.rank + 1));
    team.recv(team.rank - 1, block(team.rank - 1, team.rank));
  },
};

/** Its elements are bytes. */
export function sendRecvProblem(topology: Topology, count: number): Problem {
  const size = topology.length;
  const isToNext = (block: number): boolean => block % size === (Math.floor(block / size) + 1) % size;
  const counts = range(size ** 2).map((block) => (isToNext(block) ? count : 0));
  return { collective: 'allToAllV', topology, counts, elementBytes: 1, root: 0 };
}
