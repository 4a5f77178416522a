// A ring between servers that overlaps a mesh inside them, so that both kinds of link are busy.
import { defineAlgorithm } from '../algorithm.js';
import { ofEach, type Slices } from '../slices.js';
import type { Parts, Team } from '../team.js';
import { Tiers } from '../tiers.js';
import { withEveryPeer } from './mesh.js';

/** In the current step, passes server `out`'s data to the server below, and takes server `out + 1`'s from above. */
function passDown(tiers: Tiers, part: Parts, out: number, action: 'recv' | 'recvReduce'): void {
  const { team, home } = tiers;
  for (const lane of tiers.ownLanes()) {
    team.send(tiers.member(home - 1, lane), tiers.partAt(part, out, lane));
    team[action](tiers.member(home + 1, lane), tiers.partAt(part, out + 1, lane));
  }
}

/** The parts of one server that a member of this rank's server carries. */
const carried =
  (tiers: Tiers, part: Parts, server: number): Parts =>
  (member) =>
    ofEach(tiers.lanesOf(member), (lane) => tiers.partAt(part, server, lane));

function reduceScatter(team: Team, part: Parts): void {
  const tiers = new Tiers(team, 'server');
  for (let t = 0; t < tiers.groups.length; t++) {
    const share = carried(tiers, part, tiers.home + 1 + t);
    team.step();
    tiers.inside((local) => withEveryPeer(local, share, 'recvReduce', () => share(local.rank)));
    if (t > 0) passDown(tiers, part, tiers.home + t, 'recvReduce');
  }
}

export const pipeline = defineAlgorithm({
  name: 'pipeline',
  reduceScatter,
  allGather(team, part) {
    const tiers = new Tiers(team, 'server');
    for (let t = 0; t < tiers.groups.length; t++) {
      const share = carried(tiers, part, tiers.home + t);
      team.step();
      if (t < tiers.groups.length - 1) passDown(tiers, part, tiers.home + t, 'recv');
      tiers.inside((local) => withEveryPeer(local, () => share(local.rank), 'recv', share));
    }
  },
  // Step t gathers the blocks for one server on the lanes that will carry them, and sends those gathered a step ago.
  allToAll(team, block) {
    const tiers = new Tiers(team, 'server');
    const { home, groups } = tiers;
    for (let t = 0; t < groups.length; t++) {
      const bound = (from: number, via: number): Slices =>
        carried(tiers, (to) => block(groups[home][from], to), home + 1 + t)(via);
      team.step();
      tiers.inside((local) =>
        withEveryPeer(
          local,
          (peer) => bound(local.rank, peer),
          'recv',
          (peer) => bound(peer, local.rank),
        ),
      );
      for (const lane of t > 0 ? tiers.ownLanes() : []) {
        team.send(tiers.member(home + t, lane), tiers.blocksAt(block, home, home + t, lane));
        team.recv(tiers.member(home - t, lane), tiers.blocksAt(block, home - t, home, lane));
      }
    }
  },
});
