// How the survivors of a failure agree on who goes on. Each votes to the lowest rank that is not known to be out. That
// leader waits until everyone has voted or dropped out, checks the quorum, and tells them all. A later leader adopts any
// decision that it finds, and the new communicator's first exchange proves that all its members took the same one.
import { Deferred, getOrInsert, HcclError, memoize, nameRanks } from '@hccl/base';
import type { Heartbeats } from './heartbeats.js';
import type { ControlMessage, ControlMessageOf } from './messages.js';
import type { Peers } from './peers.js';
import type { Roster } from './roster.js';

/** Of those that were closed. A peer that is still further behind finds this rank absent only at its timeout. */
export const REMEMBERED_COMMS = 4096;

type Decision = ControlMessageOf<'decision'>;

export interface Ballot {
  /** The communicator that is being shrunk. */
  comm: number;
  members: readonly number[];
  /** The ranks whose majority counts: the members of the last communicator that they all confirmed. */
  electorate: readonly number[];
  /** Grows as faults come in. */
  excluded: ReadonlySet<number>;
  timeoutMs: number;
}

/** This rank's part in an election, from its vote until the decision. */
interface Participation {
  ballot: Ballot;
  leader: number | undefined;
  /** Since the leader last changed. */
  waitedMs: number;
  result: Deferred<number[]>;
}

/** Others may vote long before this rank does. */
interface Election {
  votes: Set<number>;
  /** The ranks that will never vote. */
  absent: Set<number>;
  decision?: Decision;
  own?: Participation;
}

/** A majority, or half with the lowest rank. No two sides of a partition can both have that. */
export function hasQuorum(voters: readonly number[], electorate: readonly number[]): boolean {
  const count = voters.filter((rank) => electorate.includes(rank)).length;
  if (2 * count === electorate.length) return voters.includes(Math.min(...electorate));
  return 2 * count > electorate.length;
}

const shrinkError = (message: string, ranks: number[]): HcclError =>
  new HcclError('HCCL_E_REMOTE', message, { ranks, fatal: true });

const leftOut = (rank: number): HcclError =>
  shrinkError(`rank ${rank} cannot take part in shrink: the others go on without it`, [rank]);

export class Elections {
  private readonly roster: Roster;
  /** By communicator. */
  private readonly elections = new Map<number, Election>();
  /** What this rank says of each communicator that it has closed. */
  private readonly closedComms = new Map<number, ControlMessage>();

  constructor(
    private readonly peers: Peers,
    private readonly heartbeats: Heartbeats,
  ) {
    this.roster = peers.roster;
    peers.on('vote', (from, vote) => this.onVote(from, vote));
    peers.on('poll', (from, { comm }) => this.replyIfOver(from, comm));
    peers.on('abstain', (from, { comm }) => this.onAbstain(from, comm));
    peers.on('decision', (from, decision) => this.onDecision(from, decision));
  }

  /** Resolves to the world ranks that go on. */
  vote(ballot: Ballot): Promise<number[]> {
    const election = this.electionFor(ballot.comm);
    const result = new Deferred<number[]>();
    election.own = { ballot, leader: undefined, waitedMs: 0, result };
    election.votes.add(this.peers.rank);
    this.advance(election, 0);
    return result.promise;
  }

  /** This rank has closed a communicator, and will take no part in shrinking it. */
  withdraw(comm: number): void {
    const { rank } = this.peers;
    const election = this.elections.get(comm);
    this.elections.delete(comm);
    memoize(
      this.closedComms,
      comm,
      REMEMBERED_COMMS,
      (): ControlMessage => election?.decision ?? { type: 'abstain', comm },
    );
    if (election) this.giveUp(election, shrinkError(`rank ${rank} left during shrink`, [rank]));
  }

  tick(elapsedMs: number): void {
    for (const election of this.elections.values()) this.advance(election, elapsedMs);
  }

  private electionFor(comm: number): Election {
    return getOrInsert(this.elections, comm, () => ({ votes: new Set(), absent: new Set() }));
  }

  /** Gives whether this rank's part is over, so that it could reply. */
  private replyIfOver(to: number, comm: number): boolean {
    const reply = this.elections.get(comm)?.decision ?? this.closedComms.get(comm);
    if (reply) this.peers.send(to, reply);
    return reply !== undefined;
  }

  private onVote(from: number, { comm, ended }: ControlMessageOf<'vote'>): void {
    // Only some ranks witness the end of a process on another machine.
    for (const rank of ended) this.roster.remove(rank, 'dead');
    if (this.replyIfOver(from, comm)) return;
    const election = this.electionFor(comm);
    election.votes.add(from);
    this.advance(election, 0);
  }

  private onAbstain(from: number, comm: number): void {
    const election = this.elections.get(comm);
    if (!election) return;
    election.absent.add(from);
    this.advance(election, 0);
  }

  /** A vote is a promise to heed no earlier leader. A leader heeds anyone who knows of an earlier decision. */
  private onDecision(from: number, decision: Decision): void {
    const election = this.elections.get(decision.comm);
    const leader = election?.own?.leader;
    if (from === leader || leader === this.peers.rank) this.decide(election!, decision);
  }

  private advance(election: Election, elapsedMs: number): void {
    const { own, votes, absent } = election;
    const { peers } = this;
    if (!own) return;
    const { comm, members, excluded, timeoutMs } = own.ballot;
    if (excluded.has(peers.rank)) return this.giveUp(election, leftOut(peers.rank));

    const standing = members.filter((rank) => !excluded.has(rank) && !absent.has(rank) && !this.roster.isGone(rank));
    const leader = Math.min(...standing);
    const isNewLeader = leader !== own.leader;
    own.leader = leader;
    own.waitedMs = isNewLeader ? 0 : own.waitedMs + elapsedMs;
    const leads = leader === peers.rank;
    const awaited = leads ? standing.filter((rank) => !votes.has(rank)) : [leader];
    if (awaited.length === 0) return this.decide(election, this.count(own.ballot, standing));

    // Messages go out for a new leader and at each tick. One for every message that comes in would never end.
    if (!isNewLeader && elapsedMs === 0) return;
    // Voters wait twice as long, since their leader may itself be waiting.
    const limitMs = leads ? timeoutMs : 2 * timeoutMs;
    for (const rank of awaited) {
      if (own.waitedMs > limitMs) absent.add(rank);
      this.heartbeats.expect(rank);
      peers.send(
        rank,
        leads
          ? { type: 'poll', comm }
          : { type: 'vote', comm, ended: members.filter((each) => this.roster.hasEnded(each)) },
      );
    }
  }

  private count({ comm, electorate }: Ballot, voters: number[]): Decision {
    // The dead cannot be on the other side of a partition. The silent may be.
    const living = electorate.filter((rank) => !this.roster.hasEnded(rank));
    if (hasQuorum(voters, living)) return { type: 'decision', comm, members: voters, problem: '' };
    const turnout = `only ${nameRanks(voters)} of ${nameRanks(living)} took part`;
    const problem = `shrink has no quorum: ${turnout}, and the others may be going on`;
    return { type: 'decision', comm, members: [], problem };
  }

  private decide(election: Election, decision: Decision): void {
    const { peers } = this;
    const { ballot, result } = election.own!;
    election.decision = decision;
    election.own = undefined;
    for (const rank of election.votes) if (rank !== peers.rank) peers.send(rank, decision);
    if (decision.members.includes(peers.rank)) return result.resolve(decision.members);
    const missing = ballot.members.filter((rank) => this.roster.isGone(rank) || ballot.excluded.has(rank));
    result.reject(decision.problem ? shrinkError(decision.problem, missing) : leftOut(peers.rank));
  }

  private giveUp(election: Election, error: HcclError): void {
    election.own?.result.reject(error);
    election.own = undefined;
  }
}
