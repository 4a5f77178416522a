import { obtain } from '@hccl/base';
import { Ports } from '@hccl/fabric';
import { type Caller, InLink, type LinkHost, OutLink } from '@hccl/link';
import type { Health } from '../health/health.js';
import type { Agenda } from '../loop/timer-queue.js';

const WATCH_MS = 100;

/** The links and ports that a communicator shares with its sub-communicators. `shrink` begins a new epoch. */
export class Epoch {
  readonly ports: Ports;
  readonly inLinks = new Map<number, InLink>();
  readonly outLinks = new Map<number, OutLink>();
  private readonly invited = new Set<number>();

  constructor(
    readonly id: number,
    private readonly host: LinkHost,
    private readonly health: Health,
    agenda: Agenda,
    private readonly writeBytes: number,
  ) {
    this.ports = new Ports((time, action) => agenda.at(time, action));
  }

  /** Dials it, if this is its first use. */
  linkFrom(rank: number): InLink {
    return obtain(this.inLinks, rank, () => {
      const { peers, clocks, monitor } = this.health;
      const link = new InLink(this.host, {
        address: peers.addresses[rank],
        token: peers.token,
        hello: peers.hello('data', rank, this.id),
        learnClock(sample) {
          clocks.learn(rank, sample);
          return clocks.offset(rank) === 0 ? undefined : clocks.sync(rank);
        },
        clockOffset: () => clocks.offset(rank),
        refunded: (channel, amount) => this.outLinks.get(rank)?.onRefund(channel, amount),
        credited: (credit) => this.outLinks.get(rank)?.onCredit(credit),
        carry: (credit) => this.outLinks.get(rank)?.carry(credit) ?? false,
        lost: (error) => void monitor.investigate(rank, error, this.id),
      });
      link.dial();
      return link;
    });
  }

  linkTo(rank: number): OutLink {
    return obtain(this.outLinks, rank, () => {
      const link = new OutLink(this.host, {
        writeBytes: this.writeBytes,
        takeRefund: (channel) => this.inLinks.get(rank)?.takeRefund(channel) ?? 0,
        lost: (error) => void this.health.monitor.investigate(rank, error, this.id),
      });
      link.muted = this.health.peers.muted.has(rank);
      return link;
    });
  }

  /** Has a peer dial before it posts a receive, so that a first small send need not wait for one. */
  invite(rank: number): void {
    if (this.invited.has(rank) || this.linkTo(rank).state !== 'waiting') return;
    this.invited.add(rank);
    this.health.peers.send(rank, { type: 'dial', epoch: this.id });
  }

  accept(caller: Caller): void {
    const link = this.linkTo(caller.hello.from);
    if (link.state !== 'waiting') return caller.turnAway('taken', 'that link was opened before');
    const { ws, socket } = caller.welcome();
    link.attach(ws, socket);
  }

  /** Resolves once every peer that is still there has read all that was sent to it, or after `limitMs`. */
  async drain(limitMs: number): Promise<void> {
    const { monitor } = this.health;
    const draining = new Set(this.outLinks.keys());
    let waitedMs = 0;
    const watch = (): void => {
      waitedMs += WATCH_MS;
      for (const rank of draining) {
        if (waitedMs >= limitMs || monitor.gone.has(rank) || this.health.peers.muted.has(rank))
          this.linkTo(rank).destroy();
        else monitor.expect(rank);
      }
    };
    const timer = setInterval(watch, WATCH_MS);
    await Promise.all([...this.outLinks].map(([rank, link]) => link.drain().then(() => draining.delete(rank))));
    clearInterval(timer);
  }

  destroy(): void {
    for (const link of [...this.inLinks.values(), ...this.outLinks.values()]) link.destroy();
  }
}
