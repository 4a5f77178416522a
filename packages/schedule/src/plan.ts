// A plan is what the engine and the simulator run: one rank's steps, cut into tasks that each move one chunk, with the
// dependencies between them. A simulation makes millions of tasks, so a task is a number, and a row of a typed array.
import { mixed } from '@hccl/base';
import { ONE_WAVE } from './waves.js';

/**
 * - `send`: `from` goes to the peer.
 * - `recv`: the peer's chunk lands in `to`.
 * - `reduce`: `to` becomes `from` reduced with the peer's chunk.
 * - `copy`: `from` goes to `to`.
 * - `fold`: `to` becomes the reduction of `sources`, in order.
 * - `join`: does nothing but wait.
 * - `divide`: `to` becomes `from` divided by `divisor`.
 */
const KINDS = ['send', 'recv', 'reduce', 'copy', 'fold', 'join', 'divide'] as const;
export type TaskKind = (typeof KINDS)[number];

/** Region 0 is scratch memory, then come the blocks of the send buffer, then those of the receive buffer. */
export interface Place {
  region: number;
  offset: number;
}

/** One task, written out. */
export interface Task {
  kind: TaskKind;
  index: number;
  /** Of the schedule, or `SIGNAL_STEP`. */
  step: number;
  bytes: number;
  /** Of the whole transfer that its chunk is part of. */
  transferBytes: number;
  from: Place;
  to: Place;
  sources: Place[] | undefined;
  divisor: number | undefined;
  peerFirst: boolean;
  /** Index into the plan's `sends` or `receives`. */
  traffic: number;
  /** Its index among the chunks of that traffic. */
  ordinal: number;
}

/** All chunks between this rank and one peer, one way. A chunk's ordinal is its index in `tasks`. */
export interface Traffic {
  peer: number;
  tasks: number[];
  bytes: number;
}

/** The step of a signal, which carries no data and is not paced. */
export const SIGNAL_STEP = -1;
/** Ends the list of a task's edges. */
export const NO_EDGE = 0;

export const isReceive = (kind: TaskKind): boolean => kind === 'recv' || kind === 'reduce';

// The columns of a task's row. A place takes two.
const KIND = 0;
const STEP = 1;
const BYTES = 2;
const TRANSFER_BYTES = 3;
const FROM = 4;
const TO = 6;
const PEER_FIRST = 8;
const TRAFFIC = 9;
const ORDINAL = 10;
/** How many tasks it waits for. */
export const WAITS = 11;
export const FIRST_EDGE = 12;
const LAST_EDGE = 13;
export const COLUMNS = 14;

const SCRATCH_ALIGNMENT = 16;
const NOWHERE: Place = { region: 0, offset: 0 };
const FIRST_CAPACITY = 16;
const GROWTH = 4;

function grown(table: Int32Array): Int32Array {
  const larger = new Int32Array(GROWTH * table.length);
  larger.set(table);
  return larger;
}

export class Plan {
  /** How many tasks it has. */
  size = 0;
  scratchBytes = 0;
  /** By peer, in order of first use. */
  readonly sends: Traffic[] = [];
  readonly receives: Traffic[] = [];
  waves = ONE_WAVE;
  /** The first task of each wave. */
  readonly waveStarts = [0];
  /** These two are for `PlanRun`, which has no time for methods. */
  rows: Int32Array = new Int32Array(FIRST_CAPACITY * COLUMNS);
  /** An edge is two numbers: a task that waits, and the next edge from the same task. */
  edges: Int32Array = new Int32Array(FIRST_CAPACITY);
  private lastEdge = NO_EDGE;
  private sources: Map<number, Place[]> | undefined = undefined;
  private divisors: Map<number, number> | undefined = undefined;
  /** By peer, indexes into `sends` and `receives`. */
  private readonly sendsTo = new Map<number, number>();
  private readonly receivesFrom = new Map<number, number>();

  /** Equal for plans that move the same amounts in the same order, whatever their peers and their places. */
  get digest(): number {
    let hash = 0;
    for (let task = 0; task < this.size; task++) {
      hash = mixed(mixed(mixed(hash, this.stepOf(task)), this.bytesOf(task)), this.trafficOf(task));
      hash = mixed(hash, this.rows[task * COLUMNS + KIND]);
      for (let edge = this.firstEdgeOf(task); edge !== NO_EDGE; edge = this.edgeAfter(edge))
        hash = mixed(hash, this.waiterAt(edge));
    }
    return hash;
  }

  kindOf(task: number): TaskKind {
    return KINDS[this.rows[task * COLUMNS + KIND]];
  }

  stepOf(task: number): number {
    return this.rows[task * COLUMNS + STEP];
  }

  bytesOf(task: number): number {
    return this.rows[task * COLUMNS + BYTES];
  }

  transferBytesOf(task: number): number {
    return this.rows[task * COLUMNS + TRANSFER_BYTES];
  }

  trafficOf(task: number): number {
    return this.rows[task * COLUMNS + TRAFFIC];
  }

  ordinalOf(task: number): number {
    return this.rows[task * COLUMNS + ORDINAL];
  }

  /** Begins the list of the tasks that wait for this one, which `waiterAt` and `edgeAfter` follow. */
  firstEdgeOf(task: number): number {
    return this.rows[task * COLUMNS + FIRST_EDGE];
  }

  waiterAt(edge: number): number {
    return this.edges[edge];
  }

  edgeAfter(edge: number): number {
    return this.edges[edge + 1];
  }

  trafficFrom(peer: number): Traffic | undefined {
    return this.receives[this.receivesFrom.get(peer) ?? this.receives.length];
  }

  taskAt(index: number): Task {
    const { rows } = this;
    const at = index * COLUMNS;
    return {
      kind: KINDS[rows[at + KIND]],
      index,
      step: rows[at + STEP],
      bytes: rows[at + BYTES],
      transferBytes: rows[at + TRANSFER_BYTES],
      // Scratch memory may pass 2 GiB.
      from: { region: rows[at + FROM], offset: rows[at + FROM + 1] >>> 0 },
      to: { region: rows[at + TO], offset: rows[at + TO + 1] >>> 0 },
      sources: this.sources?.get(index),
      divisor: this.divisors?.get(index),
      peerFirst: rows[at + PEER_FIRST] === 1,
      traffic: rows[at + TRAFFIC],
      ordinal: rows[at + ORDINAL],
    };
  }

  add(kind: TaskKind, step: number, bytes: number, from: Place = NOWHERE, to: Place = NOWHERE): number {
    const at = this.size * COLUMNS;
    if (at === this.rows.length) this.rows = grown(this.rows);
    const { rows } = this;
    rows[at + KIND] = kind === 'send' ? 0 : KINDS.indexOf(kind);
    rows[at + STEP] = step;
    rows[at + BYTES] = bytes;
    rows[at + FROM] = from.region;
    rows[at + FROM + 1] = from.offset;
    rows[at + TO] = to.region;
    rows[at + TO + 1] = to.offset;
    rows[at + TRAFFIC] = -1;
    rows[at + ORDINAL] = -1;
    return this.size++;
  }

  addFold(step: number, bytes: number, sources: Place[], to: Place): number {
    (this.sources ??= new Map()).set(this.size, sources);
    return this.add('fold', step, bytes, NOWHERE, to);
  }

  addDivision(bytes: number, from: Place, to: Place, divisor: number): number {
    (this.divisors ??= new Map()).set(this.size, divisor);
    return this.add('divide', 0, bytes, from, to);
  }

  /** Adds a task that waits for all from index `first` on. */
  addJoin(first: number, step: number): number {
    const join = this.add('join', step, 0);
    for (let task = first; task < join; task++) this.order(task, join);
    return join;
  }

  /** Makes `task` the next chunk to or from a peer. */
  withPeer(task: number, peer: number, transferBytes: number, peerFirst: boolean = false): number {
    const { rows } = this;
    const at = task * COLUMNS;
    const isSend = this.kindOf(task) === 'send';
    const all = isSend ? this.sends : this.receives;
    const indexes = isSend ? this.sendsTo : this.receivesFrom;
    let index = indexes.get(peer);
    if (index === undefined) indexes.set(peer, (index = all.push({ peer, tasks: [], bytes: 0 }) - 1));
    const traffic = all[index];
    traffic.bytes += rows[at + BYTES];
    rows[at + TRANSFER_BYTES] = transferBytes;
    rows[at + PEER_FIRST] = peerFirst ? 1 : 0;
    rows[at + TRAFFIC] = index;
    rows[at + ORDINAL] = traffic.tasks.push(task) - 1;
    return task;
  }

  order(before: number | undefined, after: number): void {
    if (before === undefined) return;
    const { rows } = this;
    const last = rows[before * COLUMNS + LAST_EDGE];
    if (last !== NO_EDGE && this.edges[last] === after) return;
    const edge = (this.lastEdge += 2);
    if (edge === this.edges.length) this.edges = grown(this.edges);
    this.edges[edge] = after;
    if (last === NO_EDGE) rows[before * COLUMNS + FIRST_EDGE] = edge;
    else this.edges[last + 1] = edge;
    rows[before * COLUMNS + LAST_EDGE] = edge;
    rows[after * COLUMNS + WAITS]++;
  }

  scratch(bytes: number): Place {
    const offset = this.scratchBytes;
    this.scratchBytes += Math.ceil(bytes / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    return { region: 0, offset };
  }
}
