// A firewall can refuse and reset connections just as the machine of a dead process does. If that counted as a death,
// both sides of a partition would go on. But no firewall closes an idle connection in good order, and a kernel does so
// for a process that has ended. So each rank keeps such a connection, a lifeline, to a rank on a few other machines.
import { groupBy, ignore } from '@hccl/base';
import type { ControlConnection } from '@hccl/link';
import type { ControlMessage } from './messages.js';
import type { Peers } from './peers.js';
import { neighboursOf } from './roster.js';

/** A router may forget a connection that stays idle for minutes. */
const KEEP_ALIVE_MS = 60_000;

export class Lifelines {
  private readonly open = new Map<ControlConnection<ControlMessage>, number>();
  private readonly dialled = new Set<number>();
  /** The ranks whose end of a lifeline was closed without a word. */
  private readonly closed = new Set<number>();

  constructor(
    private readonly peers: Peers,
    /** Hears of each of those. */
    private readonly onClosed: (rank: number) => void,
  ) {
    peers.on('lifeline', (rank, connection) => this.hold(rank, connection));
    peers.on('closing', () => this.release());
  }

  /** Resolves once this rank has a witness among `members` on each neighbouring machine, or has failed to get one. */
  async connectAmong(members: readonly number[]): Promise<void> {
    const { roster, rank } = this.peers;
    const machines = groupBy(members, (each) => (roster.isOverLoopback(each) ? '' : roster.entryOf(each).address.host));
    const own = machines.findIndex((ranks) => ranks.includes(rank));
    const position = machines[own].indexOf(rank);
    const others = ([1, -1] as const).flatMap((direction) => neighboursOf(own, [...machines.keys()], direction));
    const witnesses = others.map((machine) => machines[machine][position % machines[machine].length]);
    await Promise.all(witnesses.map((witness) => this.dial(witness)));
  }

  /** A proxy may close an idle connection too, so this counts only for a rank that no longer answers. */
  wasClosedBy(rank: number): boolean {
    return this.closed.has(rank);
  }

  /** For a rank that has answered since its lifeline was closed. */
  renew(rank: number): void {
    this.closed.delete(rank);
    void this.dial(rank);
  }

  private async dial(rank: number): Promise<void> {
    if (this.dialled.has(rank)) return;
    this.dialled.add(rank);
    // A rank with no witness counts as silent when it dies, which is safe.
    await this.peers.dial(rank, 'lifeline').then((connection) => this.hold(rank, connection), ignore);
  }

  private hold(rank: number, lifeline: ControlConnection<ControlMessage>): void {
    const { peers, open } = this;
    let isSilent = true;
    open.set(lifeline, rank);
    if (peers.isClosed) return this.release();
    const isUnexpected = (): boolean => isSilent && !peers.isClosed && !peers.muted.has(rank);
    lifeline.connection.setKeepAlive?.(true, KEEP_ALIVE_MS);
    lifeline.connection.prependOnceListener('end', () => {
      if (!isUnexpected()) return;
      this.closed.add(rank);
      this.dialled.delete(rank);
      this.onClosed(rank);
    });
    lifeline.listen({
      onMessage: ({ type }) => {
        isSilent = false;
        if (type === 'bye') peers.roster.remove(rank, 'left');
      },
      onClose: () => {
        open.delete(lifeline);
        // A reset proves nothing, but the rank would be left with no witness.
        if (isUnexpected() && !this.closed.has(rank) && this.dialled.delete(rank)) void this.dial(rank);
      },
    });
  }

  /** A rank that was given up on may be alive, and must not count this one out of its quorum. */
  private release(): void {
    for (const [lifeline, rank] of this.open) {
      lifeline.send({ type: this.peers.roster.absenceOf(rank) === 'silent' ? 'evicted' : 'bye' });
      lifeline.close();
    }
    this.open.clear();
  }
}
