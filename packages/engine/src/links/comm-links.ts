// One communicator's use of its epoch's links: the bytes that have gone each way, and what its plans cost there.
import { DOUBLE_ZERO, narrowIfWhole } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { LinkStats } from '@hccl/device';
import type { Network } from '@hccl/fabric';
import type { InLink, OutLink } from '@hccl/link';
import { PlanCosts } from '@hccl/planner';
import { wrap, type Plan } from '@hccl/schedule';
import type { Epoch } from './epoch.js';

/** One of a communicator's ranks, as this rank sees it. */
export interface CommPeer {
  readonly worldRank: number;
  /** How far round the ranks it lies, from this rank and to it. Both are 0 for this rank itself. */
  readonly distanceTo: number;
  readonly distanceFrom: number;
  /** The kind of link to it, such as `hccs`. */
  readonly link: string;
  bytesSent: number;
  bytesReceived: number;
}

export class CommLinks {
  /** The numbers of its two channels on the wire. */
  readonly collectiveChannel: number;
  readonly pointToPointChannel: number;
  /** By rank in the communicator, made on first use. */
  private readonly peers: CommPeer[] = [];

  constructor(
    commId: number,
    readonly epoch: Epoch,
    private readonly network: Network,
    private readonly topology: Topology,
    private readonly rank: number,
  ) {
    this.collectiveChannel = commId;
    this.pointToPointChannel = commId + 1;
  }

  peer(rank: number): CommPeer {
    return (this.peers[rank] ??= this.describe(rank));
  }

  linkFrom(peer: CommPeer): InLink {
    return this.epoch.linkFrom(peer.worldRank);
  }

  /** In a collective the peer is about to dial in any case. It may not post its receive of a send for a long time. */
  linkTo(peer: CommPeer, channel: number): OutLink {
    if (channel === this.pointToPointChannel) this.epoch.invite(peer.worldRank);
    return this.epoch.linkTo(peer.worldRank);
  }

  /** `network` is the variant for one call. */
  costsOf(plan: Plan, network: Network): PlanCosts {
    return new PlanCosts(plan, network, this.topology, this.rank);
  }

  close(): void {
    this.epoch.closeChannel(this.collectiveChannel);
    this.epoch.closeChannel(this.pointToPointChannel);
  }

  stats(): LinkStats[] {
    return this.peers.flatMap(({ link, bytesSent, bytesReceived }, peer) => {
      if (bytesSent + bytesReceived === 0) return [];
      return {
        peer,
        kind: link,
        bytesSent: narrowIfWhole(bytesSent),
        bytesReceived: narrowIfWhole(bytesReceived),
      };
    });
  }

  private describe(peer: number): CommPeer {
    const { rank, topology, network } = this;
    return {
      worldRank: topology[peer].worldRank,
      distanceTo: wrap(peer - rank, topology.length),
      distanceFrom: wrap(rank - peer, topology.length),
      link: network.route(topology[rank], topology[peer]).medium,
      bytesSent: DOUBLE_ZERO,
      bytesReceived: DOUBLE_ZERO,
    };
  }
}
