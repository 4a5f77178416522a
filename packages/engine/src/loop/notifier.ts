import type { MailWriter, Notice } from '@hccl/device';

/** How long the news of an op may wait while more work is queued behind it. Each wake-up costs several small calls. */
const DELAY_MS = 4;
/** A host that has queued this many ops is not waiting on each. */
const BACKLOG_OPS = 64;
const BACKLOG_DELAY_MS = 20;

/** Decides when the host is woken to read its notices. */
export class Announcer {
  private urgent = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly notices: MailWriter<Notice>) {}

  /** The host is woken at the next `flush`. */
  atOnce(): void {
    this.urgent = true;
  }

  soon(queuedOps: number): void {
    this.timer ??= setTimeout(this.onTimer, queuedOps < BACKLOG_OPS ? DELAY_MS : BACKLOG_DELAY_MS);
  }

  flush(): void {
    if (!this.urgent) return;
    this.urgent = false;
    this.notices.ring();
  }

  private readonly onTimer = (): void => {
    this.timer = undefined;
    this.notices.ring();
  };
}
