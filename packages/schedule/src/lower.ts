// Turns a schedule into a plan: decides where each slice lives, cuts it into chunks, and orders those that overlap.
import { firstIndex, obtain } from '@hccl/base';
import { addAgreement } from './agreement.js';
import { blockCount, type Problem, traitsOf } from './collectives.js';
import { type Place, type Plan, PlanBuilder, type Task } from './plan.js';
import { nameSlice, type Slice } from './slices.js';
import type { Schedule, Step, Transfer } from './team.js';
import { ONE_WAVE, UNPACED_CHUNK_BYTES, type Wave, wavesOf } from './waves.js';

export interface Pace {
  paced: boolean;
  /** Whether all ranks are on this machine. Ranks need not agree on it, as it changes no chunk. */
  oneMachine?: boolean;
}

/** Paced chunks are small so that steps overlap as they do in hardware. */
export const chunkBytesOf = ({ paced }: Pace): number => (paced ? 128 * 1024 : UNPACED_CHUNK_BYTES);

/** An unpaced chunk of this size costs less to wait for than to write by itself. */
const MOST_BATCHED_BYTES = 32 * 1024;

/** A run of a block with one history. Until it is first written, its value is still in the send buffer. */
interface Span {
  start: number;
  end: number;
  writer: Task | undefined;
  readers: Task[];
}

interface Block {
  spans: Span[];
  input: number | undefined;
  /** In the receive buffer, or else in scratch memory. */
  home: Place | undefined;
}

class Lowering {
  private readonly blocks = new Map<number, Block>();
  private readonly inputs: Map<number, number>;
  private readonly outputs: Map<number, number>;
  private readonly perChunk: number;
  private fence: Task | undefined;
  private firstOfData = 0;
  private wave: Wave = ONE_WAVE[0];
  private step = 0;

  constructor(
    private readonly builder: PlanBuilder,
    private readonly problem: Problem,
    private readonly rank: number,
    private readonly paced: boolean,
  ) {
    const { inputs, outputs } = traitsOf(problem.collective);
    const size = problem.topology.length;
    this.inputs = new Map(inputs(rank, size, problem.root).map((block, i) => [block, 1 + i]));
    this.outputs = new Map(outputs(rank, size, problem.root).map((block, i) => [block, 1 + this.inputs.size + i]));
    this.perChunk = chunkBytesOf({ paced }) / problem.elementBytes;
  }

  /** None of the wave's chunks is sent before `gate` is done. */
  addWave(schedule: Schedule, wave: Wave, gate: Task | undefined): void {
    this.firstOfData = this.builder.tasks.length;
    this.wave = wave;
    this.step = 0;
    this.fence = gate;
    for (const step of schedule) this.addStep(step);
    this.finish();
  }

  private addStep({ transfers, fenced }: Step): void {
    if (fenced) this.addFence();
    for (const transfer of transfers) {
      if (transfer.action !== 'send') continue;
      const batch = this.paced ? undefined : this.batch(transfer);
      this.eachChunk(transfer, (chunk) => this.send(transfer.peer, chunk, batch));
    }
    for (const transfer of transfers) {
      if (transfer.action === 'recv' || transfer.action === 'reduce')
        this.eachChunk(transfer, (chunk) => this.receive(transfer, chunk));
    }
    const collected = transfers.filter((transfer) => transfer.action === 'collect');
    if (collected.length > 0) this.eachChunk(collected[0], (chunk) => this.fold(collected, chunk));
    this.step++;
  }

  /** What the receive buffer must hold, and nothing wrote, comes straight from the send buffer. */
  private finish(): void {
    for (const block of this.outputs.keys()) {
      const whole = { block, start: 0, end: blockCount(this.problem, block) };
      if (whole.end > 0) for (const slice of this.wave([whole])) this.bringHome(slice);
    }
  }

  private eachChunk({ slices }: Transfer, visit: (chunk: Slice) => void): void {
    for (const { block, start, end } of this.wave(slices)) {
      for (let at = start; at < end; at += this.perChunk)
        visit({ block, start: at, end: Math.min(end, at + this.perChunk) });
    }
  }

  private addFence(): void {
    const { builder } = this;
    const fence = builder.join(this.firstOfData, this.step);
    builder.order(this.fence, fence);
    this.firstOfData = fence.index;
    this.fence = fence;
  }

  /** Gives a task that waits for all of a transfer's data, if its chunks are so small that they should share a write. */
  private batch(transfer: Transfer): Task | undefined {
    const chunks = this.wave(transfer.slices);
    if (chunks.length < 2 || chunks.some((chunk) => this.bytesOf(chunk) > MOST_BATCHED_BYTES)) return undefined;
    const writers = chunks.flatMap((chunk) => this.spansOf(chunk).flatMap(({ writer }) => writer ?? []));
    if (writers.length === 0) return undefined;
    const batch = this.builder.add('join', this.step, 0);
    for (const writer of writers) this.builder.order(writer, batch);
    return batch;
  }

  private send(peer: number, chunk: Slice, batch: Task | undefined): void {
    const task = this.builder.withPeer(this.task('send', chunk, this.source(chunk)), peer);
    this.builder.order(this.fence, task);
    this.builder.order(batch, task);
    for (const span of this.spansOf(chunk)) {
      this.builder.order(span.writer, task);
      span.readers.push(task);
    }
  }

  private receive({ action, peer, peerFirst }: Transfer, chunk: Slice): void {
    const from = action === 'reduce' ? this.source(chunk) : undefined;
    const task = this.builder.withPeer(this.task(from ? 'reduce' : 'recv', chunk, from, this.home(chunk)), peer);
    task.peerFirst = peerFirst;
    this.write(chunk, task);
  }

  private fold(collected: Transfer[], chunk: Slice): void {
    const { builder } = this;
    const own = { peer: this.rank, place: this.source(chunk), task: undefined };
    const held = collected.map(({ peer }) => {
      const place = builder.scratch(this.bytesOf(chunk));
      return { peer, place, task: builder.withPeer(this.task('recv', chunk, undefined, place), peer) };
    });
    const fold = this.task('fold', chunk, undefined, this.home(chunk));
    fold.sources = [own, ...held].sort((a, b) => a.peer - b.peer).map(({ place }) => place);
    for (const { task } of held) builder.order(task, fold);
    this.write(chunk, fold);
  }

  private task(kind: Task['kind'], chunk: Slice, from?: Place, to?: Place): Task {
    return this.builder.add(kind, this.step, this.bytesOf(chunk), from, to);
  }

  private bytesOf({ start, end }: Slice): number {
    return (end - start) * this.problem.elementBytes;
  }

  /** Where the chunk's value is now. A chunk must lie in one piece, so a partly written one is completed first. */
  private source(chunk: Slice): Place {
    if (this.spansOf(chunk).every((span) => !span.writer)) return this.input(chunk);
    this.bringHome(chunk);
    return this.home(chunk);
  }

  private bringHome(chunk: Slice): void {
    for (const span of this.spansOf(chunk)) {
      if (span.writer) continue;
      const slice = { block: chunk.block, start: span.start, end: span.end };
      // Earlier readers stay on the span: in place, a later write would reach what they read.
      span.writer = this.task('copy', slice, this.input(slice), this.home(slice));
    }
  }

  private write(chunk: Slice, task: Task): void {
    const { spans } = this.block(chunk.block);
    const [first, last] = [cut(spans, chunk.start), cut(spans, chunk.end)];
    const replaced = spans.splice(first, last - first, {
      start: chunk.start,
      end: chunk.end,
      writer: task,
      readers: [],
    });
    for (const { writer, readers } of replaced) {
      this.builder.order(writer, task);
      for (const reader of readers) this.builder.order(reader, task);
    }
  }

  private input(chunk: Slice): Place {
    const region = this.block(chunk.block).input;
    if (region === undefined)
      throw new Error(`rank ${this.rank} does not hold ${nameSlice(chunk)} at step ${this.step}`);
    return { region, offset: chunk.start * this.problem.elementBytes };
  }

  private home(chunk: Slice): Place {
    const block = this.block(chunk.block);
    const { elementBytes } = this.problem;
    block.home ??= this.builder.scratch(blockCount(this.problem, chunk.block) * elementBytes);
    return { region: block.home.region, offset: block.home.offset + chunk.start * elementBytes };
  }

  private spansOf(chunk: Slice): Span[] {
    const { spans } = this.block(chunk.block);
    return spans.slice(cut(spans, chunk.start), cut(spans, chunk.end));
  }

  private block(index: number): Block {
    return obtain(this.blocks, index, () => {
      const output = this.outputs.get(index);
      return {
        spans: [{ start: 0, end: blockCount(this.problem, index), writer: undefined, readers: [] }],
        input: this.inputs.get(index),
        home: output === undefined ? undefined : { region: output, offset: 0 },
      };
    });
  }
}

/** Makes a span start at `at`, and gives its index. */
function cut(spans: Span[], at: number): number {
  const index = firstIndex(spans, (span) => span.end > at);
  const span = spans[index];
  if (span === undefined || span.start === at) return index;
  spans.splice(index + 1, 0, { start: at, end: span.end, writer: span.writer, readers: span.readers.slice() });
  span.end = at;
  return index + 1;
}

/** `agreed` says that the ranks have compared their calls already. */
export function lower(schedule: Schedule, problem: Problem, rank: number, pace: Pace, agreed: boolean = false): Plan {
  const builder = new PlanBuilder();
  const go = agreed ? undefined : addAgreement(builder, problem, rank, pace.paced);
  const lowering = new Lowering(builder, problem, rank, pace.paced);
  const waves = pace.paced ? ONE_WAVE : wavesOf(problem);
  // A second wave keeps a network busy while a rank works on the first.
  const inFlight = pace.oneMachine ? 1 : 2;
  const ends: Task[] = [];
  waves.forEach((wave, i) => {
    const first = builder.tasks.length;
    lowering.addWave(schedule, wave, ends[i - inFlight] ?? go);
    if (i + inFlight < waves.length) ends.push(builder.join(first, 0));
  });
  return builder.finish();
}
