// A mailbox between two threads of a virtual process. It is both the writer's end and the reader's.
import { Queue } from '@hccl/base';

export class VirtualMailbox {
  private readonly messages = new Queue();
  private isAsleep = true;
  private bell;

  /** `later` runs an action on the reader's thread. */
  constructor(private readonly later) {}

  post(message) {
    this.messages.push(structuredClone(message));
  }

  wake() {
    if (this.isAsleep) this.later(this.bell);
    this.isAsleep = false;
  }

  onBell(action) {
    this.bell = action;
  }

  drain(handle) {
    const count = this.messages.length;
    for (let i = 0; i < count; i++) handle(this.messages.shift());
    return count > 0;
  }

  sleep() {
    this.isAsleep = true;
    return this.messages.length === 0;
  }

  stayAwake() {
    this.isAsleep = false;
  }

  keepAlive() {}
}
