// Copies between arrays, at the pace of the link between host and device.
import type { ErrorRecord } from '@hccl/base';
import type { CopyDirection, CopySpec } from '@hccl/device';
import type { EventLoop } from './event-loop.js';
import { Op, type OpGraph } from './op-graph.js';
import type { ThreadMemory } from './thread-memory.js';

/** The link between the host and the device is full duplex, and the copies in one direction queue for it. */
export class HostLink {
  private readonly freeAt: Record<CopyDirection, number> = { toDevice: 0, toHost: 0 };

  /** Books the link for a copy, and gives when the copy ends. */
  book({ direction, wireMs, latencyMs }: NonNullable<CopySpec['crossing']>, readyAt: number): number {
    this.freeAt[direction] = Math.max(this.freeAt[direction], readyAt) + wireMs;
    return this.freeAt[direction] + latencyMs;
  }
}

export interface CopyContext {
  loop: EventLoop;
  memory: ThreadMemory;
  hostLink: HostLink;
}

export class CopyOp extends Op {
  private deadline = 0;
  private startedAt = 0;

  constructor(
    id: number,
    private readonly context: CopyContext,
    private readonly spec: CopySpec,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    const { addresses, bytes, crossing } = this.spec;
    const { loop, memory, hostLink } = this.context;
    if (crossing) this.deadline = hostLink.book(crossing, this.readyAt);
    this.startedAt = loop.clock.now();
    graph.working++;
    if (!addresses) return graph.askToStage(this, 0);
    memory.copy(addresses.to, addresses.from, bytes);
    this.onStaged(graph);
  }

  override onStaged(graph: OpGraph): void {
    const { loop } = this.context;
    // The copying itself may outlast the link's time, as when the host is busy.
    const copyingMs = loop.clock.now() - this.startedAt;
    const end = Math.max(this.deadline, this.readyAt + copyingMs);
    loop.timers.at(end, () => {
      graph.working--;
      loop.events.copyEnded?.(this.spec.bytes, this.readyAt);
      graph.finish(this, end);
    });
  }

  override onUnstaged(graph: OpGraph, error: ErrorRecord): void {
    graph.working--;
    graph.fail(this, error, true);
  }
}
