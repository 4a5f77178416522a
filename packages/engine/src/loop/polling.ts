// Whether the device thread polls for a peer's bytes, or sleeps. Waking from sleep costs as much as a small call, but
// polling pays only while the peer is running too. No count of cores can tell that, as it leaves out quotas, other
// containers and other load. So the thread sleeps if polls that last too long waste more than the others save.
import { DOUBLE_ZERO } from '@hccl/base';

/** For about this long, V8 needs any spare core to compile the hot path. */
export const COLD_ROUNDS = 5000;
/** A peer that has a core answers a small call well within this. */
const PATIENCE_MS = 1;
/** What a poll saves if the answer comes in time. Polls in vain may waste as much. */
const SAVED_MS = 0.008;
/** They may also take a twentieth of the time, so each runs up a debt that takes twenty times as long to pay off. */
const DEBT_PER_WASTED_MS = 20;
/** Enough that a peer's odd pause, as for garbage collection, does not stop the polling. */
const CREDIT_MS = 200;
/** A process that was stopped has wasted nothing, however long its poll seems to have been. */
const MAX_WASTED_MS = 10;

export class Polling {
  /** Whether a poll is under way. */
  isWaiting = false;
  /** Unless this is set, `goesOn` would give false, and the clock need not be read for it. */
  isWanted = false;
  private roundsBegun = 0;
  private roundsInFlight = 0;
  private waitingSince = DOUBLE_ZERO;
  /** When the debt of the polls in vain so far will be gone. */
  private paidOffAt = DOUBLE_ZERO;

  /** For a round that may poll. */
  beginRound(): void {
    this.roundsInFlight++;
    this.isWanted = ++this.roundsBegun > COLD_ROUNDS;
  }

  endRound(): void {
    if (--this.roundsInFlight === 0) this.isWanted = false;
  }

  /** Called when the thread has nothing to do. Begins or ends a poll as is due, and gives whether one is under way. */
  goesOn(now: number): boolean {
    if (this.isWaiting) {
      if (now - this.waitingSince > PATIENCE_MS) this.endWait(now);
    } else if (this.mayBegin(now)) {
      this.isWaiting = true;
      this.waitingSince = now;
    }
    return this.isWaiting;
  }

  /** Called when there is something to do. The thread may have lost its core since it last looked. */
  endWait(now: number): void {
    if (!this.isWaiting) return;
    this.isWaiting = false;
    const waitedMs = now - this.waitingSince;
    const wastedMs = waitedMs <= PATIENCE_MS ? -SAVED_MS : Math.min(waitedMs, MAX_WASTED_MS);
    this.paidOffAt = Math.max(this.paidOffAt, now) + DEBT_PER_WASTED_MS * wastedMs;
  }

  private mayBegin(now: number): boolean {
    return this.isWanted && this.paidOffAt - now <= CREDIT_MS;
  }
}
