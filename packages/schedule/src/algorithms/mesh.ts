// Every pair talks directly, all at once.
import { defineAlgorithm } from '../algorithm.js';
import type { Slices } from '../slices.js';
import type { Team } from '../team.js';
import { star } from './star.js';

type ByPeer = (peer: number) => Slices;

/** Trades with every other member in the current step. Receives are listed in the order that turns bring them. */
export function withEveryPeer(
  team: Team,
  outgoing: ByPeer,
  action: 'recv' | 'recvReduce' | 'collect',
  incoming: ByPeer,
): void {
  const peers = team.peers();
  for (const peer of peers) team.send(peer, outgoing(peer));
  for (const peer of peers.reverse()) team[action](peer, incoming(peer));
}

export const mesh = defineAlgorithm({
  name: 'mesh',
  reduceScatter(team, part) {
    team.step();
    withEveryPeer(team, part, 'recvReduce', () => part(team.rank));
  },
  allGather(team, part) {
    team.step();
    withEveryPeer(team, () => part(team.rank), 'recv', part);
  },
  scatter: star.scatter,
  gather: star.gather,
  allToAll(team, block) {
    team.step();
    withEveryPeer(
      team,
      (peer) => block(team.rank, peer),
      'recv',
      (peer) => block(peer, team.rank),
    );
  },
});
