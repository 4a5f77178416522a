// A plan is what the engine and the simulator run: one rank's steps, cut into tasks that each move one chunk, with the
// dependencies between them.

export interface Plan {
  tasks: Task[];
  /** For each task, how many it waits for. */
  waits: number[];
  /** The tasks that wait for nothing. */
  first: number[];
  scratchBytes: number;
  /** By peer, in order of first use. */
  sends: Traffic[];
  receives: Traffic[];
}

/** All chunks between this rank and one peer, one way. A chunk's ordinal is its index in `tasks`. */
export interface Traffic {
  peer: number;
  tasks: Task[];
  bytes: number;
}

/** Region 0 is scratch memory, then come the blocks of the send buffer, then those of the receive buffer. */
export interface Place {
  region: number;
  offset: number;
}

export interface Task {
  /**
   * - `send`: `from` goes to the peer.
   * - `recv`: the peer's chunk lands in `to`.
   * - `reduce`: `to` becomes `from` reduced with the peer's chunk.
   * - `copy`: `from` goes to `to`.
   * - `fold`: `to` becomes the reduction of `sources`, in order.
   * - `join`: does nothing but wait.
   */
  kind: 'send' | 'recv' | 'reduce' | 'copy' | 'fold' | 'join';
  index: number;
  /** Of the schedule, or `SIGNAL_STEP`. */
  step: number;
  bytes: number;
  /** Of the whole transfer that its chunk is part of. */
  transferBytes: number;
  from: Place;
  to: Place;
  sources: Place[] | undefined;
  peerFirst: boolean;
  /** Index into the plan's `sends` or `receives`. */
  traffic: number;
  /** Its index among the chunks of that traffic. */
  ordinal: number;
  /** How many tasks it waits for, and which wait for it. */
  waits: number;
  next: number[];
}

/** The step of a signal, which carries no data and is not paced. */
export const SIGNAL_STEP = -1;

export const isReceive = ({ kind }: Task): boolean => kind === 'recv' || kind === 'reduce';

const SCRATCH_ALIGNMENT = 16;
const NOWHERE: Place = { region: 0, offset: 0 };

/** Assembles a plan, task by task. */
export class PlanBuilder {
  readonly tasks: Task[] = [];
  private scratchBytes = 0;
  private readonly sends = new Map<number, [number, Traffic]>();
  private readonly receives = new Map<number, [number, Traffic]>();

  add(kind: Task['kind'], step: number, bytes: number, from: Place = NOWHERE, to: Place = NOWHERE): Task {
    const index = this.tasks.length;
    const task: Task = {
      kind,
      index,
      step,
      bytes,
      transferBytes: bytes,
      from,
      to,
      sources: undefined,
      peerFirst: false,
      traffic: -1,
      ordinal: -1,
      waits: 0,
      next: [],
    };
    this.tasks.push(task);
    return task;
  }

  /** Makes `task` the next chunk to or from a peer. */
  withPeer(task: Task, peer: number, transferBytes: number): Task {
    const byPeer = task.kind === 'send' ? this.sends : this.receives;
    if (!byPeer.has(peer)) byPeer.set(peer, [byPeer.size, { peer, tasks: [], bytes: 0 }]);
    const [index, traffic] = byPeer.get(peer)!;
    task.transferBytes = transferBytes;
    task.traffic = index;
    task.ordinal = traffic.tasks.push(task) - 1;
    traffic.bytes += task.bytes;
    return task;
  }

  order(before: Task | undefined, after: Task): void {
    if (before === undefined || before.next[before.next.length - 1] === after.index) return;
    before.next.push(after.index);
    after.waits++;
  }

  /** Adds a task that waits for all from index `first` on. */
  join(first: number, step: number): Task {
    const earlier = this.tasks.slice(first);
    const join = this.add('join', step, 0);
    for (const task of earlier) this.order(task, join);
    return join;
  }

  scratch(bytes: number): Place {
    const offset = this.scratchBytes;
    this.scratchBytes += Math.ceil(bytes / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    return { region: 0, offset };
  }

  finish(): Plan {
    const traffic = (byPeer: Map<number, [number, Traffic]>): Traffic[] => [...byPeer.values()].map(([, each]) => each);
    const first = this.tasks.filter((task) => task.waits === 0).map((task) => task.index);
    return {
      tasks: this.tasks,
      waits: this.tasks.map((task) => task.waits),
      first,
      scratchBytes: this.scratchBytes,
      sends: traffic(this.sends),
      receives: traffic(this.receives),
    };
  }
}

/** One side of a point-to-point transfer. An empty one still sends a signal. */
export function pointToPointPlan(kind: 'send' | 'recv', peer: number, bytes: number, chunkBytes: number): Plan {
  const builder = new PlanBuilder();
  for (let offset = 0; offset < bytes || offset === 0; offset += chunkBytes) {
    const place = { region: 1, offset };
    const step = bytes > 0 ? 0 : SIGNAL_STEP;
    builder.withPeer(builder.add(kind, step, Math.min(chunkBytes, bytes - offset), place, place), peer, bytes);
  }
  return builder.finish();
}

/** Each block goes straight to its peer, or comes from it. Both lists have the bytes for each rank. */
export function directPlan(sent: readonly number[], received: readonly number[], chunkBytes: number): Plan {
  const builder = new PlanBuilder();
  [...sent, ...received].forEach((bytes, block) => {
    const kind = block < sent.length ? 'send' : 'recv';
    for (let offset = 0; offset < bytes; offset += chunkBytes) {
      const place = { region: 1 + block, offset };
      const task = builder.add(kind, 0, Math.min(chunkBytes, bytes - offset), place, place);
      builder.withPeer(task, block % sent.length, bytes);
    }
  });
  return builder.finish();
}
