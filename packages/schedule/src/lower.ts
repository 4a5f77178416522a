// Turns a schedule into a plan: decides where each slice lives, cuts it into chunks, and orders those that overlap.
import { AccessHistory, getOrInsert, type Span } from '@hccl/base';
import { blockCount, traitsOf, type Problem } from './collectives.js';
import type { LoweringStyle } from './lowering-style.js';
import { PlanBuilder, type Place, type Plan, type Task } from './plan.js';
import type { Step, Transfer } from './schedule.js';
import { addSignals } from './signals.js';
import { countOf, nameSlice, type Slice } from './slices.js';
import { ONE_WAVE, wavesOf, type Wave } from './waves.js';

interface Block {
  /** By element. Until a span is first written, its value is still in the send buffer. */
  history: AccessHistory<Task>;
  /** Its region in the send buffer, if this rank starts with it. */
  input: number | undefined;
  /** Where it is written: in the receive buffer, or else in scratch memory. */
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
  /** Of the transfer whose chunks are being added. */
  private transferBytes = 0;

  constructor(
    private readonly builder: PlanBuilder,
    private readonly problem: Problem,
    private readonly rank: number,
    private readonly style: LoweringStyle,
  ) {
    const { inputs, outputs } = traitsOf(problem.collective);
    const size = problem.topology.length;
    this.inputs = new Map(inputs(rank, size, problem.root).map((block, i) => [block, 1 + i]));
    this.outputs = new Map(outputs(rank, size, problem.root).map((block, i) => [block, 1 + this.inputs.size + i]));
    this.perChunk = style.chunkBytes / problem.elementBytes;
  }

  /** None of the wave's chunks is sent before `gate` is done. */
  addWave(steps: Step[], wave: Wave, gate: Task | undefined): void {
    this.firstOfData = this.builder.tasks.length;
    this.wave = wave;
    this.step = 0;
    this.fence = gate;
    for (const step of steps) this.addStep(step);
    this.finish();
  }

  private addStep({ transfers, fenced }: Step): void {
    if (fenced) this.addFence();
    for (const transfer of transfers) {
      if (transfer.action !== 'send') continue;
      const batch = this.batch(transfer);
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
    this.transferBytes = countOf(slices) * this.problem.elementBytes;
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
    if (chunks.length < 2 || chunks.some((chunk) => this.bytesOf(chunk) > this.style.maxBatchedBytes)) return undefined;
    const writers = chunks.flatMap((chunk) => this.spansOf(chunk).flatMap(({ writer }) => writer ?? []));
    if (writers.length === 0) return undefined;
    const batch = this.builder.add('join', this.step, 0);
    for (const writer of writers) this.builder.order(writer, batch);
    return batch;
  }

  private send(peer: number, chunk: Slice, batch: Task | undefined): void {
    const task = this.builder.withPeer(this.task('send', chunk, this.source(chunk)), peer, this.transferBytes);
    this.builder.order(this.fence, task);
    this.builder.order(batch, task);
    for (const span of this.spansOf(chunk)) {
      this.builder.order(span.writer, task);
      span.readers.push(task);
    }
  }

  private receive({ action, peer, peerFirst }: Transfer, chunk: Slice): void {
    const from = action === 'reduce' ? this.source(chunk) : undefined;
    const task = this.builder.withPeer(
      this.task(from ? 'reduce' : 'recv', chunk, from, this.home(chunk)),
      peer,
      this.transferBytes,
    );
    task.peerFirst = peerFirst;
    this.write(chunk, task);
  }

  private fold(collected: Transfer[], chunk: Slice): void {
    const { builder } = this;
    const own = { peer: this.rank, place: this.source(chunk), task: undefined };
    const held = collected.map(({ peer }) => {
      const place = builder.scratch(this.bytesOf(chunk));
      return {
        peer,
        place,
        task: builder.withPeer(this.task('recv', chunk, undefined, place), peer, this.transferBytes),
      };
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
    const replaced = this.block(chunk.block).history.overwrite(chunk.start, chunk.end, task);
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

  private spansOf(chunk: Slice): Span<Task>[] {
    return this.block(chunk.block).history.spansIn(chunk.start, chunk.end);
  }

  private block(index: number): Block {
    return getOrInsert(this.blocks, index, () => {
      const output = this.outputs.get(index);
      return {
        history: new AccessHistory<Task>(blockCount(this.problem, index)),
        input: this.inputs.get(index),
        home: output === undefined ? undefined : { region: output, offset: 0 },
      };
    });
  }
}

/** `haveCompared` says that the ranks have compared their calls already, and so need no signals. */
export function lower(
  steps: Step[],
  problem: Problem,
  rank: number,
  style: LoweringStyle,
  haveCompared: boolean = false,
): Plan {
  const builder = new PlanBuilder();
  const heardFromAll = haveCompared ? undefined : addSignals(builder, problem, rank, style);
  const lowering = new Lowering(builder, problem, rank, style);
  const waves = style.wavesInFlight === undefined ? ONE_WAVE : wavesOf(problem);
  const inFlight = style.wavesInFlight ?? 1;
  const waveEnds: Task[] = [];
  waves.forEach((wave, i) => {
    const first = builder.tasks.length;
    lowering.addWave(steps, wave, waveEnds[i - inFlight] ?? heardFromAll);
    if (i + inFlight < waves.length) waveEnds.push(builder.join(first, 0));
  });
  return builder.finish();
}
