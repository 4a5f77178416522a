// The sender's half of flow control, for one channel of one link.
import { EAGER_LIMIT } from '@hccl/fabric';
import { headerFor, INITIAL_CREDIT, type Envelope } from './flow-control.js';
import { CREDIT, CTS, DATA, EAGER, HeaderCopy, RTS, type Header } from './frame.js';

/** A message that its sender has begun. */
export interface PendingSend {
  readonly envelope: Envelope;
  readonly cost: number;
  /** Whether its receiver may be waiting for any rank, and so must hear of it before it can clear it. */
  readonly mustAnnounce: boolean;
  /** The message's chunks may leave, as frames of this kind, from `since` on. */
  onCleared(kind: typeof DATA | typeof EAGER, since: number): void;
}

export class Outflow {
  private credit = INITIAL_CREDIT;
  /** Sends that wait for a CTS, by call. */
  private readonly waiting = new Map<number, PendingSend>();
  /** Each CTS that came before its round began here, by call. */
  private readonly early = new Map<number, Header>();

  constructor(private readonly sendHeader: (header: Header) => void) {}

  begin(send: PendingSend): void {
    const { cost, envelope } = send;
    const isSmall = cost <= EAGER_LIMIT;
    if (isSmall && cost <= this.credit) {
      this.credit -= cost;
      return send.onCleared(EAGER, 0);
    }
    this.waiting.set(envelope.seq, send);
    const cts = this.early.get(envelope.seq);
    this.early.delete(envelope.seq);
    if (cts) this.onFeedback(cts);
    // The receiver clears large messages unasked. It cannot know that a small one has no credit.
    if (isSmall || (send.mustAnnounce && !cts)) this.sendHeader(headerFor(RTS, envelope, 0));
  }

  withdraw(send: PendingSend): void {
    const { waiting } = this;
    if (waiting.get(send.envelope.seq) === send) waiting.delete(send.envelope.seq);
  }

  addCredit(amount: number): void {
    this.credit += amount;
  }

  onFeedback(header: Header): void {
    if (header.kind === CREDIT) return this.addCredit(header.ordinal);
    const send = this.waiting.get(header.seq);
    if (send && send.envelope.digest !== header.digest) return send.envelope.owner.onMismatch();
    if (send?.envelope.round === header.round) {
      this.waiting.delete(header.seq);
      send.onCleared(DATA, header.stamp);
    } else if (header.kind === CTS) this.early.set(header.seq, new HeaderCopy(header));
  }
}
