// A send is a schedule of one step, so it is predicted as any other call is.
import type { Topology } from '@hccl/cluster';
import { costOf, EAGER_LIMIT } from '@hccl/fabric';
import { type Algorithm, loweringStyleFor, type Problem } from '@hccl/schedule';

/** The methods stand for the two patterns below, and not for the collectives of their names. */
export const direct: Algorithm = {
  name: 'direct',
  allReduce(team, data) {
    team.step();
    team.send(team.rank + 1, data);
    team.recv(team.rank - 1, data);
  },
  broadcast(team, data, root) {
    team.step();
    team[team.rank === root ? 'send' : 'recv'](team.rank + 1, data);
  },
};

/** In a `ring` each rank sends to the next, as in nccl-tests' `sendrecv`. In a `pair` only the first does. */
export const problemOfSend = (pattern: 'ring' | 'pair', topology: Topology, bytes: number): Problem => ({
  collective: pattern === 'ring' ? 'allReduce' : 'broadcast',
  topology,
  counts: bytes,
  elementBytes: 1,
  root: 0,
});

/** Whether a send is so small that its rank may go on before the receive is made. */
export function isEagerSend(bytes: number): boolean {
  const { chunkBytes } = loweringStyleFor({ paced: true });
  return costOf(bytes, Math.ceil(bytes / chunkBytes)) <= EAGER_LIMIT;
}
