// Who is in a job, and where each rank listens. All that changes the membership goes through the roster: a death, a
// goodbye, a `shrink`. Whatever was worked out from it is out of date once its version has moved on.
import { type Address, isLoopback } from '@hccl/settings';
import { groupBy, largest, range } from '@hccl/base';
import { wrap } from '@hccl/schedule';
import type { Absence } from './fault.js';

export interface RosterEntry {
  address: Address;
  hostname: string;
  /** As `Platform.cores`. */
  cores: number;
}

export class Roster {
  /** Grows with each change. */
  version = 0;
  private readonly absences = new Map<number, Absence>();

  constructor(
    /** Drawn by the root at `init`. It tells this job's connections from another's. */
    readonly session: string,
    /** This process's world rank. */
    readonly rank: number,
    /** By world rank. A seat that `grow` could not fill has none. */
    private readonly entries: readonly (RosterEntry | null)[],
    /** For each seat, the host name of its first process. Without a table, these say which ranks share a server. */
    readonly servers: readonly string[] = entries.map((entry) => entry!.hostname),
  ) {
    for (const vacant of this.ranks.filter((each) => !entries[each])) this.absences.set(vacant, 'dead');
  }

  /** The ranks with which the job began. */
  get seated(): number[] {
    return this.ranks.filter((rank) => this.entries[rank]);
  }

  /** All world ranks, those that are gone included. */
  get ranks(): number[] {
    return range(this.entries.length);
  }

  /** The ranks on this rank's machine. */
  get localRanks(): number[] {
    return this.seated.filter((rank) => this.entryOf(rank).hostname === this.entryOf(this.rank).hostname);
  }

  /** How many of some ranks there are for each core, on the machine with the most. Every rank finds the same. */
  ranksPerCore(ranks: readonly number[]): number {
    const entries = ranks.map((rank) => this.entryOf(rank)).filter(({ cores }) => cores > 0);
    const machines = groupBy(entries, ({ hostname }) => hostname);
    return largest([0, ...machines.map((local) => local.length / largest(local.map(({ cores }) => cores)))]);
  }

  has(rank: number): boolean {
    return Boolean(this.entries[rank]);
  }

  entryOf(rank: number): RosterEntry {
    return this.entries[rank]!;
  }

  /** Undefined while the rank is there. */
  absenceOf(rank: number): Absence | undefined {
    return this.absences.get(rank);
  }

  isGone(rank: number): boolean {
    return this.absences.has(rank);
  }

  /** Whether a rank is known not to be going on anywhere, as a silent one may be. */
  hasEnded(rank: number): boolean {
    return this.isGone(rank) && this.absenceOf(rank) !== 'silent';
  }

  /** Whether no firewall can stand between that rank and this one. A host name would not tell, as containers share those. */
  isOverLoopback(rank: number): boolean {
    const { host } = this.entryOf(rank).address;
    return isLoopback(host) || host === this.entryOf(this.rank).address.host;
  }

  /** The first reason stands, but for a silent rank that proves dead. A rank never removes itself. */
  remove(rank: number, absence: Absence): void {
    if (rank === this.rank || this.hasEnded(rank) || (this.isGone(rank) && absence !== 'dead')) return;
    this.absences.set(rank, absence);
    this.version++;
  }
}

/** The ranks 1, 2, 4... places on among `members`. With those that pick this rank, no one death divides them. */
export function neighboursOf(rank: number, members: readonly number[], direction: 1 | -1): number[] {
  const neighbours: number[] = [];
  const at = members.indexOf(rank);
  for (let distance = 1; distance < members.length; distance *= 2)
    neighbours.push(members[wrap(at + direction * distance, members.length)]);
  return neighbours;
}
