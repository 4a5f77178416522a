// Puts together the parts that know who is in a job. They run on the device thread, so a busy host never looks dead.
import type { Networking } from '@hccl/link';
import { Elections } from './election.js';
import { FailureDetector } from './failure-detector.js';
import { Gossip } from './gossip.js';
import { Heartbeats } from './heartbeats.js';
import { PeerClocks } from './peer-clocks.js';
import { Peers } from './peers.js';
import type { Roster } from './roster.js';

export class Membership {
  readonly peers: Peers;
  readonly gossip: Gossip;
  readonly clocks: PeerClocks;
  readonly heartbeats: Heartbeats;
  readonly detector: FailureDetector;
  readonly elections: Elections;

  constructor(
    networking: Networking,
    readonly roster: Roster,
    token: string,
    heartbeatTimeoutMs: number,
  ) {
    this.peers = new Peers(networking, roster, token);
    this.gossip = new Gossip(this.peers);
    this.clocks = new PeerClocks(this.peers);
    this.heartbeats = new Heartbeats(this.peers, this.gossip, this.clocks, heartbeatTimeoutMs);
    this.detector = new FailureDetector(this.peers, this.gossip, this.heartbeats);
    this.elections = new Elections(this.peers, this.heartbeats);
  }

  tick(elapsedMs: number): void {
    this.detector.tick(elapsedMs);
    this.clocks.tick(elapsedMs);
    this.elections.tick(elapsedMs);
  }
}
