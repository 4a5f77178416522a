import { type ErrorRecord, now } from '@hccl/base';
import type { Kernels, Transfer } from '@hccl/device';
import { Op, type OpGraph } from './op-graph.js';
import type { Agenda } from './timer-queue.js';

/** Told of each kernel and copy when it ends. */
export type SpanObserver = (category: 'kernel' | 'copy', name: string, start: number) => void;

export class HoldOp extends Op {
  constructor(
    id: number,
    private readonly agenda: Agenda,
    private readonly until: number,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    const end = Math.max(this.until, this.readyAt);
    this.agenda.at(end, () => graph.finish(this, end));
  }
}

/** The link between host and device. It is full duplex, and copies one way queue for it. */
export class HostLink {
  readonly freeAt = { inbound: 0, outbound: 0 };

  constructor(
    readonly agenda: Agenda,
    readonly kernels: Kernels,
    readonly observe: SpanObserver,
  ) {}
}

export class CopyOp extends Op {
  private deadline = 0;
  private startedAt = 0;

  constructor(
    id: number,
    private readonly link: HostLink,
    private readonly transfer: Transfer,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    const { to, from, bytes, way, wireMs, latencyMs } = this.transfer;
    const { freeAt, kernels } = this.link;
    if (way) {
      freeAt[way] = Math.max(freeAt[way], this.readyAt) + wireMs;
      this.deadline = freeAt[way] + latencyMs;
    }
    this.startedAt = now();
    graph.working++;
    if (to < 0) return graph.askToStage(this, 0);
    kernels.copy(to, from, bytes);
    this.staged(graph);
  }

  override staged(graph: OpGraph): void {
    // The copying itself may outlast the link's time, as when the host is busy.
    const end = Math.max(this.deadline, this.readyAt + (now() - this.startedAt));
    this.link.agenda.at(end, () => {
      graph.working--;
      this.link.observe('copy', `copy of ${this.transfer.bytes} bytes`, this.readyAt);
      graph.finish(this, end);
    });
  }

  override unstaged(graph: OpGraph, error: ErrorRecord): void {
    graph.working--;
    graph.fail(this, error, true);
  }
}
