// Sends the host its notices. Waking the host costs as much as several small calls, so news that it is not waiting for
// is left in the mailbox for a while.
import type { Clock, Timer } from '@hccl/base';
import type { MailWriter, Notice } from '@hccl/device';

const DELAY_MS = 4;
/** A host that has queued this many ops is not waiting on each. */
const BACKLOG_OPS = 64;
const BACKLOG_DELAY_MS = 20;

export class Notifier {
  private isUrgent = false;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly notices: MailWriter<Notice>,
  ) {}

  /** The host is woken at the next `flush`. */
  post(notice: Notice): void {
    this.notices.post(notice);
    this.isUrgent = true;
  }

  postLazily(notice: Notice, queuedOps: number): void {
    this.notices.post(notice);
    this.timer ??= this.clock.after(queuedOps < BACKLOG_OPS ? DELAY_MS : BACKLOG_DELAY_MS, this.onTimer);
  }

  /** Gives whether there was any urgent news. */
  flush(): boolean {
    if (!this.isUrgent) return false;
    this.isUrgent = false;
    this.notices.wake();
    return true;
  }

  private readonly onTimer = (): void => {
    this.timer = undefined;
    this.notices.wake();
  };
}
