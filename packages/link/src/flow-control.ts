// Flow control, much as in MPI. A message is all the chunks that one round sends to one peer. A small message is eager:
// it may go before its receive is posted, and is paid for with credit that the receiver gives back as it takes the
// chunks. A large one waits until the receiver says "clear to send" (CTS), and so does a small one with no credit left,
// which first sends a "request to send" (RTS). A receiver so has room for all that can come, and never pauses a socket.
// A large point-to-point message sends an RTS too, by which a receive from any rank finds it.
import { MIB } from '@hccl/base';
import { type Header, NOBODY } from './frame.js';

/** What a sender starts with, for each channel of each link. */
export const INITIAL_CREDIT = 6 * MIB;
/** Credit is given back in a frame of its own only once this much is owed. */
export const CREDIT_BATCH = 3 * MIB;

/** Says which round of which call a message belongs to. Both ends work it out for themselves. */
export interface Envelope {
  readonly channel: number;
  readonly seq: number;
  readonly round: number;
  readonly digest: number;
  /** Hears if the peer's call of this number has another digest. */
  readonly owner: { onMismatch(): void };
}

/** A frame with no chunk, about one message. */
export function headerFor(kind: number, { channel, seq, round, digest }: Envelope, stamp: number): Header {
  return { kind, digest, round, ordinal: 0, channel, seq, stamp, refusedBy: NOBODY };
}
