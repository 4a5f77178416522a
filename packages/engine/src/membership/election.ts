// How survivors agree on who goes on. Each votes to the lowest rank that is not known to be out. That leader waits
// until everyone has voted or dropped out, checks the quorum, and tells them all. A later leader adopts any decision
// that it finds, and the new communicator's first barrier proves that all its members took the same one.
import { HcclError, nameRanks, obtain } from '@hccl/base';
import type { Monitor } from './failure-detector.js';
import type { Message } from './messages.js';
import type { Peers } from './peers.js';

type Decision = Message & { type: 'decision' };

export interface Ballot {
  comm: number;
  members: readonly number[];
  /** Those whose majority counts: the members of the last communicator that they all confirmed. */
  electorate: readonly number[];
  /** Grows as faults come in. */
  excluded: ReadonlySet<number>;
  timeoutMs: number;
}

interface Election {
  votes: Set<number>;
  /** They will never vote. */
  absent: Set<number>;
  decision?: Decision;
  own?: {
    ballot: Ballot;
    leader: number;
    waitedMs: number;
    resolve(members: number[]): void;
    reject(error: Error): void;
  };
}

/** A majority, or half with the lowest rank. No two sides of a partition can both have that. */
export function hasQuorum(voters: readonly number[], electorate: readonly number[]): boolean {
  const count = voters.filter((rank) => electorate.includes(rank)).length;
  return 2 * count > electorate.length || (2 * count === electorate.length && voters.includes(Math.min(...electorate)));
}

export class Elections {
  private readonly elections = new Map<number, Election>();

  constructor(
    private readonly peers: Peers,
    private readonly monitor: Monitor,
    private readonly isClosed: (comm: number) => boolean,
  ) {}

  /** Resolves to the world ranks that go on. */
  vote(ballot: Ballot): Promise<number[]> {
    return new Promise((resolve, reject) => {
      const election = this.election(ballot.comm);
      election.own = { ballot, leader: -1, waitedMs: 0, resolve, reject };
      election.votes.add(this.peers.rank);
      this.advance(election, 0);
    });
  }

  cancel(comm: number, error: Error): void {
    const election = this.elections.get(comm);
    election?.own?.reject(error);
    delete election?.own;
  }

  onMessage(from: number, message: Message & { type: 'vote' | 'poll' | 'abstain' | 'decision' }): void {
    const { comm } = message;
    const election = this.election(comm);
    const leader = election.own?.leader;
    if (message.type === 'decision') {
      // A vote is a promise to heed no earlier leader.
      if (from === leader || leader === this.peers.rank) this.decide(election, message);
    } else if (message.type === 'abstain') election.absent.add(from);
    else if (election.decision) this.peers.send(from, election.decision);
    else if (this.isClosed(comm)) this.peers.send(from, { type: 'abstain', comm });
    else if (message.type === 'vote') election.votes.add(from);
    this.advance(election, 0);
  }

  tick(elapsedMs: number): void {
    for (const election of this.elections.values()) this.advance(election, elapsedMs);
  }

  private election(comm: number): Election {
    return obtain(this.elections, comm, () => ({ votes: new Set(), absent: new Set() }));
  }

  private advance(election: Election, elapsedMs: number): void {
    const { own, votes, absent } = election;
    const { peers, monitor } = this;
    if (!own) return;
    const { comm, members, excluded, timeoutMs } = own.ballot;
    if (excluded.has(peers.rank)) return this.cancel(comm, leftOut(peers.rank));
    const standing = members.filter((rank) => !excluded.has(rank) && !absent.has(rank) && !monitor.gone.has(rank));
    const leader = Math.min(...standing);
    const changed = leader !== own.leader;
    own.waitedMs = changed ? 0 : own.waitedMs + elapsedMs;
    own.leader = leader;
    const leads = leader === peers.rank;
    const awaited = leads ? standing.filter((rank) => !votes.has(rank)) : [leader];
    if (awaited.length === 0) return this.decide(election, this.count(own.ballot, standing));
    for (const rank of changed || elapsedMs > 0 ? awaited : []) {
      // Voters wait longer, since their leader may itself be waiting.
      if (own.waitedMs > (leads ? 1 : 2) * timeoutMs) absent.add(rank);
      monitor.expect(rank);
      peers.send(rank, { type: leads ? 'poll' : 'vote', comm });
    }
  }

  private count({ comm, electorate }: Ballot, voters: number[]): Decision {
    // The dead cannot be on the other side of a partition. The silent may be.
    const living = electorate.filter((rank) => (this.monitor.gone.get(rank) ?? 'silent') === 'silent');
    if (hasQuorum(voters, living)) return { type: 'decision', comm, members: voters, problem: '' };
    const problem = `shrink has no quorum: only ${nameRanks(voters)} of ${nameRanks(living)} took part, and the others may be going on`;
    return { type: 'decision', comm, members: [], problem };
  }

  private decide(election: Election, decision: Decision): void {
    const { own } = election;
    if (!own) return;
    election.decision = decision;
    delete election.own;
    for (const rank of election.votes) if (rank !== this.peers.rank) this.peers.send(rank, decision);
    const missing = own.ballot.members.filter((rank) => this.monitor.gone.has(rank) || own.ballot.excluded.has(rank));
    if (decision.members.includes(this.peers.rank)) own.resolve(decision.members);
    else
      own.reject(
        decision.problem
          ? new HcclError('HCCL_E_REMOTE', decision.problem, { ranks: missing, fatal: true })
          : leftOut(this.peers.rank),
      );
  }
}

const leftOut = (rank: number): HcclError =>
  new HcclError('HCCL_E_REMOTE', `rank ${rank} cannot take part in shrink: the others go on without it`, {
    ranks: [rank],
    fatal: true,
  });
