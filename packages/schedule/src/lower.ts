// Turns a schedule into a plan: decides where each slice lives, cuts it into chunks, and orders those that overlap.
import { AccessHistory } from '@hccl/base';
import { blockCount, traitsOf, type Problem } from './collectives.js';
import type { LoweringStyle } from './lowering-style.js';
import { type Place, Plan } from './plan.js';
import type { Step, Transfer } from './schedule.js';
import { addSignals } from './signals.js';
import { countOf, nameSlice, type Slices } from './slices.js';
import { wavesOf } from './waves.js';

interface Block {
  index: number;
  /** By element. Until a span is first written, its value is still in the send buffer. */
  history: AccessHistory<number>;
  /** Its region in the send buffer, if this rank starts with it. */
  input: number | undefined;
  /** Where it is written: in the receive buffer, or else in scratch memory. */
  home: Place | undefined;
}

function regionsOf(blocks: number[], firstRegion: number): Map<number, number> {
  const regions = new Map<number, number>();
  for (const block of blocks) regions.set(block, firstRegion + regions.size);
  return regions;
}

class Lowering {
  private readonly blocks = new Map<number, Block>();
  private readonly inputs: Map<number, number>;
  private readonly outputs: Map<number, number>;
  private readonly perChunk: number;
  private fence: number | undefined = undefined;
  private firstOfData = 0;
  private wave = 0;
  private step = 0;

  constructor(
    private readonly plan: Plan,
    private readonly problem: Problem,
    private readonly rank: number,
    private readonly style: LoweringStyle,
  ) {
    const { inputs, outputs } = traitsOf(problem.collective);
    const size = problem.topology.length;
    this.inputs = regionsOf(inputs(rank, size, problem.root), 1);
    this.outputs = regionsOf(outputs(rank, size, problem.root), 1 + this.inputs.size);
    this.perChunk = style.chunkBytes / problem.elementBytes;
  }

  /** None of the wave's chunks is sent before `gate` is done. */
  addWave(steps: Step[], wave: number, gate: number | undefined): void {
    this.firstOfData = this.plan.size;
    this.wave = wave;
    this.step = 0;
    this.fence = gate;
    for (const step of steps) this.addStep(step);
    // What the receive buffer must hold, and nothing wrote, comes straight from the send buffer.
    for (const index of this.outputs.keys()) {
      const whole = { block: index, start: 0, end: blockCount(this.problem, index) };
      if (whole.end > 0)
        for (const { start, end } of this.plan.waves.pick(wave, [whole])) this.bringHome(this.block(index), start, end);
    }
  }

  private addStep({ transfers, fenced }: Step): void {
    if (fenced) this.addFence();
    for (const transfer of transfers) if (transfer.action === 'send') this.addTransfer(transfer, transfers);
    for (const transfer of transfers)
      if (transfer.action === 'recv' || transfer.action === 'reduce') this.addTransfer(transfer, transfers);
    const collected = transfers.find((transfer) => transfer.action === 'collect');
    if (collected) this.addTransfer(collected, transfers);
    this.step++;
  }

  /** A `collect` stands for all those among the step's `transfers`. */
  private addTransfer(transfer: Transfer, transfers: Transfer[]): void {
    const { plan, perChunk } = this;
    const { action, peer, peerFirst } = transfer;
    const transferBytes = countOf(transfer.slices) * this.problem.elementBytes;
    const slices = plan.waves.pick(this.wave, transfer.slices);
    const batch = action === 'send' ? this.batch(slices) : undefined;
    for (const slice of slices) {
      const block = this.block(slice.block);
      for (let start = slice.start; start < slice.end; start += perChunk) {
        const end = Math.min(slice.end, start + perChunk);
        if (action === 'collect') this.fold(transfers, block, start, end, transferBytes);
        else if (action === 'send') plan.withPeer(this.send(block, start, end, batch), peer, transferBytes);
        else plan.withPeer(this.receive(action, block, start, end), peer, transferBytes, peerFirst);
      }
    }
  }

  private addFence(): void {
    const fence = this.plan.addJoin(this.firstOfData, this.step);
    this.plan.order(this.fence, fence);
    this.firstOfData = fence;
    this.fence = fence;
  }

  /** Gives a task that waits for all of a transfer's data, if its chunks are so small that they should share a write. */
  private batch(chunks: Slices): number | undefined {
    if (chunks.length < 2 || chunks.some(({ start, end }) => this.bytesOf(start, end) > this.style.maxBatchedBytes))
      return undefined;
    const spans = chunks.flatMap(({ block, start, end }) => this.block(block).history.spansIn(start, end));
    if (spans.every(({ writer }) => writer === undefined)) return undefined;
    const batch = this.plan.add('join', this.step, 0);
    for (const { writer } of spans) this.plan.order(writer, batch);
    return batch;
  }

  private send(block: Block, start: number, end: number, batch: number | undefined): number {
    const { plan } = this;
    const task = plan.add('send', this.step, this.bytesOf(start, end), this.source(block, start, end));
    plan.order(this.fence, task);
    plan.order(batch, task);
    for (let span = block.history.spanAt(start, end); span.start < end; span = span.next!) {
      plan.order(span.writer, task);
      span.readers = { reader: task, next: span.readers };
    }
    return task;
  }

  private receive(kind: 'recv' | 'reduce', block: Block, start: number, end: number): number {
    const from = kind === 'reduce' ? this.source(block, start, end) : undefined;
    const task = this.plan.add(kind, this.step, this.bytesOf(start, end), from, this.home(block, start));
    this.write(block, start, end, task);
    return task;
  }

  private fold(transfers: Transfer[], block: Block, start: number, end: number, transferBytes: number): void {
    const { plan, step } = this;
    const bytes = this.bytesOf(start, end);
    const own = { peer: this.rank, place: this.source(block, start, end) };
    const held = transfers
      .filter(({ action }) => action === 'collect')
      .map(({ peer }) => {
        const place = plan.scratch(bytes);
        return {
          peer,
          place,
          task: plan.withPeer(plan.add('recv', step, bytes, undefined, place), peer, transferBytes),
        };
      });
    const sources = [own, ...held].sort((a, b) => a.peer - b.peer).map(({ place }) => place);
    const fold = plan.addFold(step, bytes, sources, this.home(block, start));
    for (const { task } of held) plan.order(task, fold);
    this.write(block, start, end, fold);
  }

  private bytesOf(start: number, end: number): number {
    return (end - start) * this.problem.elementBytes;
  }

  /** Where a chunk's value is now. A chunk must lie in one piece, so a partly written one is completed first. */
  private source(block: Block, start: number, end: number): Place {
    let span = block.history.spanAt(start, end);
    while (span.start < end && span.writer === undefined) span = span.next!;
    if (span.start === end) return this.input(block, start, end);
    this.bringHome(block, start, end);
    return this.home(block, start);
  }

  private bringHome(block: Block, start: number, end: number): void {
    for (let span = block.history.spanAt(start, end); span.start < end; span = span.next!) {
      if (span.writer !== undefined) continue;
      const [from, to] = [this.input(block, span.start, span.end), this.home(block, span.start)];
      // Earlier readers stay on the span: in place, a later write would reach what they read.
      span.writer = this.plan.add('copy', this.step, this.bytesOf(span.start, span.end), from, to);
    }
  }

  private write({ history }: Block, start: number, end: number, task: number): void {
    for (let span = history.spanAt(start, end); span.start < end; span = span.next!) {
      this.plan.order(span.writer, task);
      for (let read = span.readers; read; read = read.next) this.plan.order(read.reader, task);
    }
    history.overwrite(start, end, task);
  }

  private input({ index, input }: Block, start: number, end: number): Place {
    if (input === undefined)
      throw new Error(
        `rank ${this.rank} does not hold ${nameSlice({ block: index, start, end })} at step ${this.step}`,
      );
    return { region: input, offset: this.bytesOf(0, start) };
  }

  private home(block: Block, start: number): Place {
    block.home ??= this.plan.scratch(this.bytesOf(0, blockCount(this.problem, block.index)));
    return { region: block.home.region, offset: block.home.offset + this.bytesOf(0, start) };
  }

  private block(index: number): Block {
    let block = this.blocks.get(index);
    if (block) return block;
    const region = this.outputs.get(index);
    const home = region === undefined ? undefined : { region, offset: 0 };
    block = { index, history: new AccessHistory(blockCount(this.problem, index)), input: this.inputs.get(index), home };
    this.blocks.set(index, block);
    return block;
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
  const plan = new Plan();
  const heardFromAll = haveCompared ? undefined : addSignals(plan, problem, rank, style);
  const lowering = new Lowering(plan, problem, rank, style);
  if (style.wavesInFlight !== undefined) plan.waves = wavesOf(problem);
  const inFlight = style.wavesInFlight ?? 1;
  const waveEnds: number[] = [];
  for (let wave = 0; wave < plan.waves.count; wave++) {
    const first = plan.size;
    if (wave > 0) plan.waveStarts.push(first);
    lowering.addWave(steps, wave, waveEnds[wave - inFlight] ?? heardFromAll);
    if (wave + inFlight < plan.waves.count) waveEnds.push(plan.addJoin(first, 0));
  }
  return plan;
}
