import { Bag, now, Queue, toRecord } from '@hccl/base';
import {
  Allocator,
  type Command,
  type DeviceStart,
  heapEnd,
  type Kernels,
  loadKernels,
  MailReader,
  MailWriter,
  MARK,
  type OpCommand,
  STAGED,
} from '@hccl/device';
import { ComputePool, LaunchOp } from './compute-pool.js';
import { CopyOp, HoldOp, HostLink, type SpanObserver } from './copy.js';
import { GateOp, MarkOp, type Op, OpGraph } from './op-graph.js';
import { Agenda } from './timer-queue.js';

/** What the runtime adds to the device thread. */
export interface Extension {
  /** Handles a CALL record. */
  call(fields: Float64Array, at: number): void;
  /** Its methods are what the host may request. */
  services: object;
  observe: SpanObserver;
}

/** Work in flight that has a core to poll on. */
export interface Polled {
  /** Takes in what it waits for, ahead of the event loop, and says whether any had come. Undefined if it cannot. */
  pull(): boolean | undefined;
}

/**
 * How long to keep polling after the last event. A wake-up from epoll costs three times a polled one, and may put two
 * ranks on one core, so this outlasts a peer's short pauses.
 */
const POLL_MS = 1;
/** How long pulling may keep the event loop waiting: in all, and while nothing comes. */
const [PULL_MS, EMPTY_PULL_MS] = [0.25, 0.05];
/** How long one turn may keep the sockets and heartbeats waiting. */
const TURN_MS = 20;

/** The device thread's loop. Every event ends with a `turn`, which does all that has become possible. */
export class Processor {
  readonly memory: WebAssembly.Memory;
  readonly buffer: ArrayBufferLike;
  readonly kernels: Kernels;
  readonly allocator: Allocator;
  readonly graph: OpGraph;
  readonly agenda = new Agenda(() => this.turn());
  readonly pool: ComputePool;
  /** Links with frames to write. They go before other work, since peers are waiting. */
  readonly unflushed = new Queue<{ flush(): void }>();
  readonly chores = new Queue<() => void>();
  readonly polled = new Bag<Polled>();
  private readonly commands: MailReader<Command>;
  private readonly hostLink: HostLink;
  private readonly extension: Extension;
  private inTurn = false;
  private polling = false;
  private unfinished = false;
  private lastEvent = 0;

  constructor({ memory, frontiers, commands, notices }: DeviceStart, extend: (processor: Processor) => Extension) {
    this.memory = memory;
    this.buffer = memory.buffer;
    this.kernels = loadKernels(memory);
    this.allocator = new Allocator('device', frontiers, heapEnd(memory));
    this.graph = new OpGraph(new MailWriter(notices));
    const observe: SpanObserver = (...span) => this.extension.observe(...span);
    this.hostLink = new HostLink(this.agenda, this.kernels, observe);
    this.pool = new ComputePool(memory, this.graph, observe, () => this.turn());
    const handler = { record: this.onRecord.bind(this), object: this.onCommand.bind(this) };
    this.commands = new MailReader(commands, handler, () => this.turn());
    this.extension = extend(this);
  }

  turn(): void {
    if (this.inTurn) return;
    this.inTurn = true;
    const start = now();
    let finished = false;
    for (let steps = 1; !finished && (steps % 8 > 0 || now() - start < TURN_MS); steps++) finished = !this.work();
    this.inTurn = false;
    if (this.polled.size > 0) this.lastEvent = now();
    this.graph.announcer.flush();
    this.agenda.arm();
    if (!this.polling && (!finished || this.polled.size > 0 || !this.commands.sleep())) this.startPolling();
    this.unfinished = !finished;
  }

  /** Sends the host an event that it did not ask for. */
  emit(name: string, ...args: unknown[]): void {
    this.graph.notify({ type: 'event', name, args });
    this.graph.announcer.flush();
  }

  private work(): boolean {
    // Before the flush, so that chunks that are due together go in one write.
    let worked = false;
    while (this.agenda.runDue()) worked = true;
    if (this.unflushed.length > 0) {
      for (let link = this.unflushed.shift(); link; link = this.unflushed.shift()) link.flush();
      return true;
    }
    const chore = this.chores.shift();
    chore?.();
    return chore !== undefined || this.graph.drain() || this.commands.drain() || worked;
  }

  private startPolling(): void {
    this.polling = true;
    this.commands.stayAwake();
    setImmediate(this.poll);
  }

  private readonly poll = (): void => {
    if (this.commands.drain() || this.unfinished) this.turn();
    this.pull();
    const worthIt = this.unfinished || (this.polled.size > 0 && now() - this.lastEvent < POLL_MS);
    if (worthIt || !this.commands.sleep()) setImmediate(this.poll);
    else this.polling = false;
  };

  /** With more than one thing to wait for, the event loop is the better way to watch them. */
  private pull(): void {
    const end = now() + PULL_MS;
    for (let came = this.polled.only?.pull(); came !== undefined; came = this.polled.only?.pull()) {
      const time = came ? this.lastEvent : now();
      if (time > end || time > this.lastEvent + EMPTY_PULL_MS) return;
    }
  }

  private onRecord(fields: Float64Array, at: number): void {
    const { graph } = this;
    const id = fields[at + 1];
    if (fields[at] === MARK) graph.add(new MarkOp(id, fields[at + 4] === 1), fields[at + 2], [fields[at + 3]]);
    else if (fields[at] === STAGED) graph.get(id)?.staged(graph, fields[at + 2], fields[at + 3]);
    else this.extension.call(fields, at);
  }

  private onCommand(command: Command): void {
    const { graph } = this;
    if (command.type === 'request') void this.serve(command);
    else if (command.type === 'needs') graph.nextNeeds = command.ids;
    else if (command.type === 'unstaged') graph.get(command.id)?.unstaged(graph, command.error);
    else graph.add(this.opFor(command), command.after, command.type === 'join' ? command.others : undefined);
  }

  private opFor(command: OpCommand & { id: number }): Op {
    if (command.type === 'join') return new MarkOp(command.id, false);
    if (command.type === 'gate') return new GateOp(command.id);
    if (command.type === 'hold') return new HoldOp(command.id, this.agenda, command.until);
    if (command.type === 'copy') return new CopyOp(command.id, this.hostLink, command.transfer);
    return new LaunchOp(command.id, this.pool, command.launch);
  }

  private async serve({ id, service, args }: Command & { type: 'request' }): Promise<void> {
    try {
      const value = await (this.extension.services as Record<string, (...args: unknown[]) => unknown>)[service](
        ...args,
      );
      if (id > 0) this.graph.notify({ type: 'reply', id, value });
    } catch (error) {
      // With no one to tell, a fault here must end the thread, or it would be lost.
      if (id === 0) throw error;
      this.graph.notify({ type: 'reply', id, error: toRecord(error) });
    }
    this.turn();
  }
}
