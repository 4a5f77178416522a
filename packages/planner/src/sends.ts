// A send is a schedule of one step, so it is predicted as any other call is.
import { costOf, EAGER_LIMIT } from '@hccl/fabric';
import { type Algorithm, loweringStyleFor, star } from '@hccl/schedule';

/** In `allReduce` each rank sends to the next, as in nccl-tests' `sendrecv`, and in `broadcast` only the root does. */
export const direct: Algorithm = {
  name: 'direct',
  allReduce(team, data) {
    team.step();
    team.send(team.rank + 1, data);
    team.recv(team.rank - 1, data);
  },
  broadcast: star.broadcast,
};

/** Whether a send is so small that its rank may go on before the receive is made. */
export function isEagerSend(bytes: number): boolean {
  const { chunkBytes } = loweringStyleFor({ paced: true });
  return costOf(bytes, Math.ceil(bytes / chunkBytes)) <= EAGER_LIMIT;
}
