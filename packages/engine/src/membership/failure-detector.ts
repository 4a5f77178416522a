// Turns silence and lost connections into faults that name the right rank: it is dead, it is frozen, the link to it is
// cut, or this rank itself has run out of something.
import { ascending, nameRanks, seconds, sleep } from '@hccl/base';
import { DialError } from '@hccl/link';
import { remoteFault, shortageFault } from './fault.js';
import type { Gossip } from './gossip.js';
import type { Heartbeats } from './heartbeats.js';
import { Lifelines } from './lifelines.js';
import type { Peers } from './peers.js';
import type { Roster } from './roster.js';

const PROBE_MS = 600;
/** A rank that fails may close its connections. Its reason gets this long to arrive, so that it is not blamed. */
const CAUSE_MS = 150;
/** Short, so that a witness's word comes while the others still wait for it. */
const LIFELINE_PROBE_MS = PROBE_MS / 2;

/** A data link that was lost. */
export interface LostLink {
  epoch: number;
  /** Whether a communicator that still works would use it. */
  isNeeded(): boolean;
}

export class FailureDetector {
  readonly lifelines: Lifelines;
  private readonly roster: Roster;
  /** The members of each live epoch. */
  private readonly epochs = new Map<number, readonly number[]>();
  private readonly probing = new Set<number>();
  /** Of the ranks being probed, those that have answered by way of others. */
  private readonly vouchedFor = new Set<number>();
  private readonly dialErrors = new Map<number, DialError>();

  constructor(
    private readonly peers: Peers,
    private readonly gossip: Gossip,
    private readonly heartbeats: Heartbeats,
  ) {
    this.roster = peers.roster;
    this.lifelines = new Lifelines(peers, (rank) => void this.onLifelineClosed(rank));
    gossip.on('alive', (_, origin) => this.probing.has(origin) && this.vouchedFor.add(origin));
    peers.on('down', (rank, error) => this.onControlDown(rank, error));
    gossip.on('suspect', ({ rank }) => {
      if (rank === peers.rank) this.onSuspected();
    });
  }

  watchEpoch(epoch: number, members: readonly number[]): void {
    this.epochs.set(epoch, members);
    this.heartbeats.watchAmong(members);
    void this.lifelines.connectAmong(members);
  }

  forgetEpoch(epoch: number): void {
    this.epochs.delete(epoch);
  }

  tick(elapsedMs: number): void {
    const { silent, cutOff } = this.heartbeats.tick(elapsedMs);
    const timeout = seconds(this.heartbeats.timeoutMs);
    for (const rank of cutOff) this.declareCut(rank, `nothing has crossed it for ${timeout}, though both are alive`);
    if (silent.length === 0) return;
    const dialError = this.dialErrors.get(silent[0]);
    const dial = dialError ? `; ${this.peers.describeDial(silent[0], dialError)}` : '';
    this.declareSilent(silent, `no heartbeat for ${timeout} (HCCL_HEARTBEAT_TIMEOUT)${dial}`);
  }

  /** Finds out why a connection failed, by trying a new one. With no `link`, it was a control connection. */
  async investigate(rank: number, error: Error | undefined, link?: LostLink): Promise<void> {
    const { peers } = this;
    const { clock } = peers.networking;
    const matters = (): boolean => !this.roster.isGone(rank) && (link?.isNeeded() ?? true);
    if (!matters()) return;
    if (error instanceof DialError && error.kind === 'local') return this.declareShortage(error.message);
    if (this.probing.has(rank)) return;

    this.probing.add(rank);
    const [failure] = await Promise.all([peers.probe(rank, PROBE_MS), sleep(clock, CAUSE_MS)]);
    // Something there accepts connections and hangs up. If that is a rank with no descriptors left, it can say so.
    // And where this rank cannot tell a death from a firewall, a witness gets time to tell.
    const isUnclear =
      failure && failure.kind !== 'local' && !this.roster.isOverLoopback(rank) && !this.lifelines.wasClosedBy(rank);
    if ((failure?.kind === 'dropped' || isUnclear) && matters()) {
      this.gossip.publish({ type: 'suspect', rank });
      await sleep(clock, PROBE_MS);
    }
    this.probing.delete(rank);
    const isAlive = this.vouchedFor.delete(rank);
    if (!matters()) return;

    const dial = error instanceof DialError ? peers.describeDial(rank, error) : undefined;
    if (failure?.kind === 'local') return this.declareShortage(failure.message);
    if (!failure || (isUnclear && isAlive))
      return this.declareCut(
        rank,
        dial ?? error?.message ?? 'the connection closed',
        failure ? undefined : link?.epoch,
      );
    if (this.provesEnd(rank, failure)) return this.declareDead(rank);
    const refused = failure.kind === 'refused' ? 'its port refuses connections, as behind a firewall' : undefined;
    this.declareSilent([rank], refused ?? dial ?? 'its connection closed');
  }

  /** With no epoch, it is the control connection that is cut, and all epochs of both ranks fail. */
  declareCut(rank: number, detail: string, epoch?: number): void {
    const [low, high] = ascending([this.peers.rank, rank]);
    const shared = [...this.epochs].filter(([, members]) => members.includes(rank)).map(([id]) => id);
    const within = epoch === undefined ? shared : [epoch];
    const message = `the link between rank ${low} and rank ${high} is cut: ${detail}`;
    if (epoch === undefined) this.heartbeats.ignore(rank);
    // The higher end sits out a shrink, since a communicator with both ends would fail again.
    this.gossip.raise(remoteFault([low, high], message, { within, excludes: [high], diagnostic: 'EI0013' }));
  }

  private onControlDown(rank: number, error: DialError | undefined): void {
    if (error?.kind === 'local') return this.declareShortage(error.message);
    if (error) this.dialErrors.set(rank, error);
    // No answer says nothing yet: the heartbeat timeout decides.
    if (error?.kind === 'unreachable') return;
    if (this.heartbeats.isNeighbour(rank)) void this.investigate(rank, error);
    // The rank may have left in good order, with no connection to say so on. That matters only if a call awaits it.
    else if (error && error.kind !== 'dropped')
      this.roster.remove(rank, this.provesEnd(rank, error) ? 'dead' : 'silent');
  }

  /** Whether a failure to dial a rank shows that its process has ended. */
  private provesEnd(rank: number, { kind }: DialError): boolean {
    if (this.lifelines.wasClosedBy(rank)) return true;
    return this.roster.isOverLoopback(rank) && kind !== 'unreachable' && kind !== 'dropped';
  }

  private async onLifelineClosed(rank: number): Promise<void> {
    const { peers } = this;
    const [failure] = await Promise.all([
      peers.probe(rank, LIFELINE_PROBE_MS),
      sleep(peers.networking.clock, CAUSE_MS),
    ]);
    if (!failure || failure.kind === 'local') this.lifelines.renew(rank);
    else if (!this.roster.hasEnded(rank)) this.declareDead(rank);
  }

  /** Some rank cannot reach this one. */
  private onSuspected(): void {
    const shortage = this.peers.networking.transport.findShortage();
    if (shortage) this.declareShortage(shortage);
    else this.gossip.publish({ type: 'alive' });
  }

  private declareDead(rank: number): void {
    const message = `rank ${rank} is gone: its process was killed or has exited`;
    this.gossip.raise(remoteFault([rank], message, { gone: 'dead' }), `dead ${rank}`);
  }

  private declareSilent(ranks: number[], detail: string): void {
    const message = `${nameRanks(ranks)} stopped answering, frozen or cut off: ${detail}`;
    this.gossip.raise(remoteFault(ascending(ranks), message, { gone: 'silent', diagnostic: 'EI0002' }));
  }

  private declareShortage(shortage: string): void {
    const { rank } = this.peers;
    this.gossip.raise(shortageFault(rank, shortage), `shortage ${rank}`);
  }
}
