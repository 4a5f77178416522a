// When a chunk that crosses a shared link begins to arrive, its receiver sends the arbiter a ticket, and is told how long
// the chunk was held up there. The arbiter is the lowest rank that is there and answers. If it goes, the next takes over
// with idle links, and gets all the tickets that are still open. So no call waits for a lost one.
import type { Crossing } from '@hccl/fabric';
import type { EventLoop } from '../loop/event-loop.js';
import type { Membership } from '../membership/membership.js';
import type { ControlMessageOf, Ticket } from '../membership/messages.js';

/** A ticket may rightly wait for long, so an arbiter is pinged before it is passed over for silence. */
const PING_AFTER_MS = 300;
const PASS_OVER_AFTER_MS = 2000;

interface OpenTicket {
  /** The ticket's time is on this rank's clock. */
  ticket: Ticket;
  onPassed(delayMs: number): void;
}

export class Tickets {
  private readonly open = new Map<number, OpenTicket>();
  private unsent: Ticket[] = [];
  private lastId = 0;
  private arbiter: number | undefined;
  /** Whether the arbiter's clock is known well enough to send it times. */
  private isSynced = false;
  private silentMs = 0;
  /** Until they are next heard. */
  private readonly passedOver = new Set<number>();

  constructor(
    private readonly loop: EventLoop,
    private readonly membership: Membership,
  ) {
    const { peers } = membership;
    peers.on('passed', (_, { delays }) => this.onPassed(delays));
    peers.on('heard', (rank) => {
      this.passedOver.delete(rank);
      if (rank === this.arbiter) this.silentMs = 0;
    });
    peers.on('down', (rank) => {
      if (rank === this.arbiter) this.passOver(rank);
    });
  }

  /** Finds the arbiter, and reaches it. The first ticket does that too, but is then late. */
  appoint(): void {
    const { roster, clocks } = this.membership;
    const arbiter = roster.ranks.find((rank) => !roster.isGone(rank) && !this.passedOver.has(rank))!;
    if (arbiter === this.arbiter) return;
    this.arbiter = arbiter;
    this.isSynced = false;
    this.silentMs = 0;
    this.unsent = [...this.open.values()].map(({ ticket }) => ticket);
    void clocks.sync(arbiter).then(() => {
      if (arbiter !== this.arbiter) return;
      this.isSynced = true;
      this.flush();
    });
  }

  submit(epoch: number, sender: number, crossing: Crossing, onPassed: (delayMs: number) => void): void {
    const ticket = { id: ++this.lastId, epoch, sender, ...crossing };
    if (this.arbiter === undefined) this.appoint();
    if (this.unsent.length === 0) this.loop.flushSoon(this);
    this.open.set(ticket.id, { ticket, onPassed });
    this.unsent.push(ticket);
  }

  flush(): void {
    const { peers, clocks } = this.membership;
    if (!this.isSynced || this.unsent.length === 0) return;
    const offset = clocks.offset(this.arbiter!);
    const tickets = this.unsent.map((ticket) => ({ ...ticket, departedAt: ticket.departedAt + offset }));
    this.unsent = [];
    peers.send(this.arbiter!, { type: 'tickets', tickets });
  }

  tick(elapsedMs: number): void {
    const { arbiter, membership } = this;
    if (arbiter === undefined) return;
    this.silentMs = this.open.size > 0 ? this.silentMs + elapsedMs : 0;
    if (this.silentMs >= PASS_OVER_AFTER_MS) return this.passOver(arbiter);
    if (this.silentMs >= PING_AFTER_MS) {
      membership.heartbeats.expect(arbiter);
      membership.clocks.ping(arbiter);
    }
    this.appoint();
  }

  private passOver(rank: number): void {
    if (rank !== this.membership.roster.rank) this.passedOver.add(rank);
    this.appoint();
  }

  private onPassed(delays: ControlMessageOf<'passed'>['delays']): void {
    for (const [id, delayMs] of delays) {
      this.open.get(id)?.onPassed(delayMs);
      this.open.delete(id);
    }
    this.loop.turn();
  }
}
