// Flow control. A transfer is all that one round sends to one peer. A small one may go before its receiver has posted
// it, out of an allowance that the receiver refunds; a large one waits for a grant. Sockets are never paused.

/** Counted for each frame, so that a flood of empty ones is bounded too. */
export const FRAME_COST = 256;
export const MOST_EAGER = 2 ** 20 + 16 * FRAME_COST;
export const ALLOWANCE = 6 * 2 ** 20;
export const REFUND_AT = 3 * 2 ** 20;

/** One round's transfer, as both its ends know it. */
export interface Transfer {
  readonly seq: number;
  readonly round: number;
  readonly digest: number;
  /** Payload bytes, plus FRAME_COST for each chunk. */
  readonly cost: number;
  /** The peer's call with this number is another. */
  mismatch(): void;
}
