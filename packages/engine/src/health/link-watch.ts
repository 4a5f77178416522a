// A data link can be cut while the control connection beside it works. So the links that stalled calls wait for are
// pinged, and one that stays silent while its rank answers is declared cut.
import { seconds } from '@hccl/base';
import { DialError } from '@hccl/link';
import type { CommTable } from '../comms/comm-table.js';
import type { Membership } from '../membership/membership.js';

const PING_EVERY_MS = 400;
/** A link gets this much longer than a rank, so that a frozen rank is not taken for a cut link. */
const GRACE_MS = 1000;

export interface AwaitedLink {
  rank: number;
  epoch: number;
}

interface Watch extends AwaitedLink {
  bytesRead: number | undefined;
  silentMs: number;
  sincePingMs: number;
}

export class LinkWatch {
  private watches = new Map<string, Watch>();

  constructor(
    private readonly membership: Membership,
    private readonly comms: CommTable,
  ) {}

  /** `links` are all that are awaited now. Any other is forgotten. */
  tick(links: AwaitedLink[], elapsedMs: number): void {
    const before = this.watches;
    this.watches = new Map();
    for (const link of links) {
      const key = `${link.rank} ${link.epoch}`;
      this.watches.set(
        key,
        before.get(key) ?? { ...link, bytesRead: undefined, silentMs: 0, sincePingMs: PING_EVERY_MS },
      );
    }
    for (const watch of this.watches.values()) {
      watch.sincePingMs += elapsedMs;
      if (watch.sincePingMs >= PING_EVERY_MS) this.ping(watch);
    }
  }

  private ping(watch: Watch): void {
    const { peers, heartbeats, detector } = this.membership;
    const { rank, epoch } = watch;
    const link = this.comms.epoch(epoch).linkFrom(rank);
    link.ping();
    heartbeats.expect(rank);
    const isLinkSilent = link.bytesRead === watch.bytesRead && heartbeats.isResponsive(rank);
    watch.silentMs = isLinkSilent ? watch.silentMs + watch.sincePingMs : 0;
    watch.bytesRead = link.bytesRead;
    watch.sincePingMs = 0;
    if (watch.silentMs <= heartbeats.timeoutMs + GRACE_MS) return;
    const silence = `no data has crossed it for ${seconds(heartbeats.timeoutMs)}`;
    detector.declareCut(
      rank,
      link.state === 'dialling' ? peers.describeDial(rank, DialError.timeout()) : silence,
      epoch,
    );
  }
}
