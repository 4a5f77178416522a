import { availableParallelism } from 'node:os';
import type { Worker } from 'node:worker_threads';
import { messageOf, now, ownFile } from '@hccl/base';
import { type KernelLaunch, startThread } from '@hccl/device';
import type { SpanObserver } from './copy.js';
import { Op, type OpGraph } from './op-graph.js';

/** Some blocks of a launch, for one worker. It answers with an error's message, or null. */
export interface Batch extends KernelLaunch {
  firstBlock: number;
  endBlock: number;
}

const MOST_WORKERS = 16;
/** Above this many threads a launch is cut finer than one batch a core, so that uneven blocks balance out. */
const LARGE_LAUNCH_THREADS = 2 ** 20;

export class LaunchOp extends Op {
  nextBlock = 0;
  batches = 0;
  startedAt = 0;
  problem: string | undefined;

  constructor(
    id: number,
    private readonly pool: ComputePool,
    readonly launch: KernelLaunch,
  ) {
    super(id);
  }

  start(): void {
    this.startedAt = now();
    this.pool.add(this);
  }
}

/** Workers for users' kernels, started on first use. Launches take turns, a batch of blocks at a time. */
export class ComputePool {
  /** The cores that are this rank's share of the machine. */
  cores = availableParallelism();
  private readonly idle: Worker[] = [];
  private readonly busy = new Map<Worker, LaunchOp>();
  private readonly waiting: LaunchOp[] = [];

  constructor(
    private readonly memory: WebAssembly.Memory,
    private readonly graph: OpGraph,
    private readonly observe: SpanObserver,
    private readonly wake: () => void,
  ) {}

  add(op: LaunchOp): void {
    this.graph.working++;
    this.waiting.push(op);
    this.dispatch();
  }

  private dispatch(): void {
    const { waiting, busy } = this;
    const width = Math.min(this.cores, MOST_WORKERS);
    while (waiting.length > 0 && busy.size < MOST_WORKERS) {
      // A launch with no worker gets one even when the cores are taken, so that streams run side by side.
      const at = Math.max(
        waiting.findIndex((op) => op.batches === 0),
        busy.size < width ? 0 : -1,
      );
      if (at < 0) return;
      let worker: Worker;
      try {
        worker = this.idle.pop() ?? this.spawn();
      } catch (error) {
        // A worker that is busy will get to it.
        if (busy.size > 0) return;
        this.end(waiting.splice(at, 1)[0], messageOf(error));
        continue;
      }
      const [op] = waiting.splice(at, 1);
      const { grid, block } = op.launch;
      const blocks = Math.ceil(grid / width / (grid * block > LARGE_LAUNCH_THREADS ? 4 : 1));
      const batch: Batch = { ...op.launch, firstBlock: op.nextBlock, endBlock: Math.min(grid, op.nextBlock + blocks) };
      op.nextBlock = batch.endBlock;
      op.batches++;
      if (op.nextBlock < grid) waiting.push(op);
      busy.set(worker, op);
      worker.postMessage(batch);
    }
  }

  private spawn(): Worker {
    const worker = startThread(ownFile('compute-worker.js'), { workerData: this.memory });
    let crash: string | undefined;
    worker.on('message', (problem: string | null) => {
      this.idle.push(worker);
      this.endBatch(worker, problem ?? undefined);
    });
    worker.on('error', (error) => (crash = messageOf(error)));
    worker.on('exit', (code) => {
      if (this.idle.includes(worker)) this.idle.splice(this.idle.indexOf(worker), 1);
      this.endBatch(worker, crash ?? `its worker exited with status ${code}`);
    });
    return worker;
  }

  private endBatch(worker: Worker, problem: string | undefined): void {
    const { waiting } = this;
    const op = this.busy.get(worker);
    if (!op) return;
    this.busy.delete(worker);
    op.problem ??= problem;
    if (op.problem !== undefined && waiting.includes(op)) waiting.splice(waiting.indexOf(op), 1);
    if (--op.batches === 0 && !waiting.includes(op)) this.end(op, op.problem);
    this.dispatch();
    this.wake();
  }

  private end(op: LaunchOp, problem: string | undefined): void {
    const { graph } = this;
    const { exportName } = op.launch;
    graph.working--;
    this.observe('kernel', exportName, op.readyAt);
    if (problem === undefined) graph.finish(op, op.readyAt + (now() - op.startedAt));
    else graph.fail(op, { code: 'HCCL_E_RUNTIME', message: `kernel ${exportName} failed: ${problem}` }, true);
  }
}
