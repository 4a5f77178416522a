import { type ErrorRecord, fromRecord, HcclError, IdMap, ownFile, toRecord } from '@hccl/base';
import { createMailbox, MailReader, MailWriter } from './mailbox.js';
import { type Command, type DeviceStart, DONE, type Notice } from './protocol.js';
import { startThread } from './threads.js';

/** Work that the host has queued and that has not ended. */
export interface Pending {
  done(time: number): void;
  /** `poisons` says that it takes the work behind it in its stream along. */
  failed(error: ErrorRecord, poisons: boolean): void;
  stage?(round: number): void;
}

interface Reply {
  resolve(value: never): void;
  reject(error: Error): void;
}

/** The host's end of the device thread. It keeps the process alive only while something is pending. */
export class DeviceQueue {
  readonly commands: MailWriter<Command>;
  /** Handlers for what the device thread says unasked. */
  readonly listeners: Record<string, (...args: never[]) => void> = {};
  private readonly notices: MailReader<Notice>;
  private readonly pending = new IdMap<Pending>();
  private readonly replies = new Map<number, Reply>();
  private lastId = 0;
  private keptAlive = true;
  private crash: ErrorRecord | undefined;

  constructor(memory: WebAssembly.Memory, frontiers: Int32Array) {
    const [[commandsOut, commands], [notices, noticesIn]] = [createMailbox(), createMailbox()];
    this.commands = new MailWriter(commandsOut);
    const handler = { record: this.onRecord.bind(this), object: this.onNotice.bind(this) };
    this.notices = new MailReader(noticesIn, handler, () => this.wake());
    const worker = startThread(ownFile('device-thread.js'), {
      workerData: { memory, frontiers, commands, notices } satisfies DeviceStart,
      transferList: [commands.objects, commands.bell, notices.objects, notices.bell],
      // The warning is about WASI, which the user did not ask for.
      execArgv: ['--disable-warning=ExperimentalWarning'],
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
    });
    worker.on('error', (error) => this.onCrash(error?.stack ?? String(error)));
    worker.on('exit', (code) => this.onCrash(`it exited with status ${code}`));
    worker.unref();
    this.updateLife();
  }

  get idle(): boolean {
    return this.pending.size === 0 && this.replies.size === 0;
  }

  get crashed(): boolean {
    return this.crash !== undefined;
  }

  /** Stops keeping the process alive, until the next `wake`. */
  letGo(): void {
    this.notices.keepAlive((this.keptAlive = false));
  }

  /** Registers an op, and gives its id. The caller then posts its command. */
  track(pending: Pending): number {
    this.pending.add(++this.lastId, pending);
    if (this.crash) queueMicrotask(() => this.failAll());
    this.updateLife();
    return this.lastId;
  }

  request<T>(service: string, ...args: unknown[]): Promise<T> {
    return new Promise((resolve, reject) => {
      this.commands.postObject({ type: 'request', id: ++this.lastId, service, args });
      this.commands.ring();
      this.replies.set(this.lastId, { resolve, reject });
      if (this.crash) this.failAll();
      this.updateLife();
    });
  }

  tell(service: string, ...args: unknown[]): void {
    this.commands.postObject({ type: 'request', id: 0, service, args });
    this.commands.ring();
  }

  /** Takes in what the device thread has said. It runs by itself whenever the event loop turns. */
  wake(): void {
    do this.notices.drain();
    while (!this.notices.sleep());
    this.updateLife();
  }

  private updateLife(): void {
    if (this.keptAlive === this.idle) this.notices.keepAlive((this.keptAlive = !this.idle));
  }

  private onRecord(fields: Float64Array, at: number): void {
    if (fields[at] === DONE) this.pending.take(fields[at + 1])?.done(fields[at + 2]);
    else this.pending.get(fields[at + 1])?.stage?.(fields[at + 2]);
  }

  private onNotice(notice: Notice): void {
    if (notice.type === 'failed') return this.pending.take(notice.id)?.failed(notice.error, notice.poisons);
    if (notice.type === 'event') return this.listeners[notice.name](...(notice.args as never[]));
    const reply = this.replies.get(notice.id);
    this.replies.delete(notice.id);
    if (notice.error) reply?.reject(fromRecord(notice.error));
    else reply?.resolve(notice.value as never);
  }

  private onCrash(cause: string): void {
    this.crash ??= toRecord(new HcclError('HCCL_E_INTERNAL', `the device thread crashed: ${cause}`, { fatal: true }));
    this.wake();
    this.failAll();
  }

  private failAll(): void {
    for (const [id] of this.pending.entries()) this.pending.take(id)?.failed(this.crash!, false);
    for (const id of [...this.replies.keys()]) this.onNotice({ type: 'reply', id, error: this.crash });
    this.updateLife();
  }
}
