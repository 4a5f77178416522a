// Pacing: when each chunk leaves its sender, and when it has reached its receiver. The engine runs this code against
// the clock and the simulator without one, so the two cannot drift apart.
import { getOrInsert } from '@hccl/base';
import { ReceivePort, type Arrival, type InboundChunk } from './receive-port.js';
import { loneMs, occupancyMs, receiveHop, sendHop, sharedHops, type Hop, type Load, type Route } from './route.js';
import { SendPort, TIE_MS, type QueuedChunk } from './send-port.js';
import type { Resource } from './wiring.js';

export type OutboundChunk = QueuedChunk & Load;

/** One chunk's way through the shared links of its route. */
export interface Crossing {
  /** When it left its sender's port. */
  departedAt: number;
  /** How long it takes if it meets no other chunk, and how long it holds each shared link. */
  loneMs: number;
  holdsMs: number[];
}

export function crossingOf(route: Route, load: Load, departedAt: number, dilation: number): Crossing {
  const holdsMs = sharedHops(route).map((hop) => occupancyMs(hop, load) * dilation);
  return { departedAt, loneMs: loneMs(route, load) * dilation, holdsMs };
}

const noSetup = (): number => 0;

/** The queues at a network's resources. Times are `dilation` times as long as the network's own. */
export class Pacer {
  private readonly sendPorts = new Map<Resource, SendPort>();
  private readonly receivePorts = new Map<Resource, ReceivePort>();

  /** `at` must run each action once its time has come, earliest first. */
  constructor(private readonly at: (time: number, action: () => void) => void) {}

  send(chunk: OutboundChunk, route: Route, readyAt: number, dilation: number): void {
    const hop = sendHop(route);
    this.enqueue(hop, chunk, readyAt, occupancyMs(hop, chunk) * dilation);
  }

  /** Takes a chunk through the shared links. It then reaches its receiver as if it had left `delayMs` later. */
  cross(route: Route, crossing: Crossing, onPassed: (delayMs: number) => void): void {
    const hops = sharedHops(route);
    const pass = (index: number, headAt: number): void => {
      if (index === hops.length) return onPassed(headAt - crossing.departedAt);
      // A link that is faster than the chunk's sender may serve others first, and still not hold the chunk up.
      const departed = (_: number, end: number): void => pass(index + 1, Math.max(headAt, end - crossing.loneMs));
      const chunk = { distance: hops[index].rank + 1, takeSetupMs: noSetup, departed };
      this.enqueue(hops[index], chunk, headAt, crossing.holdsMs[index] ?? 0);
    };
    pass(0, crossing.departedAt);
  }

  /** Gives the time at which the chunk's first byte arrives. */
  receive(chunk: InboundChunk, route: Route, departedAt: number, dilation: number): number {
    const hop = receiveHop(route);
    const port = getOrInsert(this.receivePorts, hop.resource, () => new ReceivePort());
    const headAt = departedAt + route.latencyMs * dilation;
    const arrival: Arrival = {
      chunk,
      headAt,
      soonestAt: headAt + loneMs(route, chunk) * dilation,
      receiveMs: occupancyMs(hop, chunk) * dilation,
    };
    port.add(arrival);
    this.at(arrival.soonestAt, () => port.settle(arrival));
    return headAt;
  }

  /** Takes chunks out of the senders' queues, so that a failed call holds no port. */
  drop(isUnwanted: (chunk: QueuedChunk) => boolean): void {
    for (const port of this.sendPorts.values()) {
      port.drop(isUnwanted);
      port.booked = Infinity;
      this.book(port);
    }
  }

  private enqueue({ resource }: Hop, chunk: QueuedChunk, readyAt: number, sendMs: number): void {
    const port = getOrInsert(this.sendPorts, resource, () => new SendPort());
    port.add(chunk, readyAt, sendMs);
    this.book(port);
  }

  /** Sets a timer for the port's next departure. A timer that an earlier booking has overtaken does nothing. */
  private book(port: SendPort): void {
    const time = port.nextDeparture();
    if (time >= port.booked) return;
    port.booked = time;
    // Chunks that become ready at this same time must be in the queue by then, whichever way their times were rounded.
    this.at(time + TIE_MS, () => {
      if (port.booked !== time) return;
      port.booked = Infinity;
      port.sendNext(time);
      this.book(port);
    });
  }
}
