import { ALLOWANCE, MOST_EAGER, type Transfer } from './credit.js';
import { ASK, DATA, EAGER, GRANT, type Header, HeaderCopy, REFUND } from './frame.js';

/** A transfer that its sender has begun. */
export interface Outlet extends Transfer {
  /** Its chunks may leave, as frames of this kind, from `since` on. */
  clear(kind: typeof DATA | typeof EAGER, since: number): void;
}

/** The sending side of one channel on one link. */
export class Outflow {
  private allowance = ALLOWANCE;
  private readonly waiting = new Map<number, Outlet>();
  /** Grants that came before their round began here, by call. */
  private readonly grants = new Map<number, Header>();

  constructor(
    private readonly channel: number,
    private readonly send: (header: Header) => void,
  ) {}

  begin(outlet: Outlet): void {
    const { cost, seq, round, digest } = outlet;
    if (cost <= MOST_EAGER && cost <= this.allowance) {
      this.allowance -= cost;
      return outlet.clear(EAGER, 0);
    }
    this.waiting.set(seq, outlet);
    const grant = this.grants.get(seq);
    if (grant && this.grants.delete(seq)) this.onCredit(grant);
    // The receiver grants large transfers unasked.
    if (cost <= MOST_EAGER) this.send({ kind: ASK, digest, round, ordinal: 0, channel: this.channel, seq, stamp: 0 });
  }

  withdraw(outlet: Outlet): void {
    if (this.waiting.size > 0 && this.waiting.get(outlet.seq) === outlet) this.waiting.delete(outlet.seq);
  }

  onRefund(amount: number): void {
    this.allowance += amount;
  }

  onCredit(credit: Header): void {
    if (credit.kind === REFUND) return this.onRefund(credit.ordinal);
    const outlet = this.waiting.get(credit.seq);
    if (outlet && outlet.digest !== credit.digest) return outlet.mismatch();
    if (outlet?.round === credit.round) {
      this.waiting.delete(credit.seq);
      outlet.clear(DATA, credit.stamp);
    } else if (credit.kind === GRANT) this.grants.set(credit.seq, new HeaderCopy(credit));
  }
}
