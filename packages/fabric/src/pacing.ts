// Pacing: when each chunk leaves its sender, and when it has reached its receiver. The engine runs this code against
// the clock and the simulator without one, so the two cannot drift apart.
import { getOrInsert, largest } from '@hccl/base';
import { occupancyMs, receiveHop, type Resource, type Route, sendHop } from './network.js';
import { type Arrival, type InboundChunk, ReceivePort } from './receive-port.js';
import { type OutboundChunk, SendPort, TIE_MS } from './send-port.js';

/** The queues at a network's resources. Times are `dilation` times as long as the network's own. */
export class Pacer {
  private readonly sendPorts = new Map<Resource, SendPort>();
  private readonly receivePorts = new Map<Resource, ReceivePort>();

  /** `at` must run each action once its time has come, earliest first. */
  constructor(private readonly at: (time: number, action: () => void) => void) {}

  send(chunk: OutboundChunk, route: Route, readyAt: number, dilation: number): void {
    const hop = sendHop(route);
    const port = getOrInsert(this.sendPorts, hop.resource, () => new SendPort());
    port.add(chunk, readyAt, occupancyMs(hop, chunk.bytes) * dilation);
    this.book(port);
  }

  /** Gives the time at which the chunk's first byte arrives. */
  receive(chunk: InboundChunk, route: Route, departedAt: number, dilation: number): number {
    const hop = receiveHop(route);
    const port = getOrInsert(this.receivePorts, hop.resource, () => new ReceivePort());
    const headAt = departedAt + route.latencyMs * dilation;
    // Hops are cut-through, so a chunk that meets no other takes only the time of the slowest.
    const slowestMs = largest(route.hops.map((each) => occupancyMs(each, chunk.bytes))) * dilation;
    const arrival: Arrival = {
      chunk,
      headAt,
      soonestAt: headAt + slowestMs,
      receiveMs: occupancyMs(hop, chunk.bytes) * dilation,
    };
    port.add(arrival);
    this.at(arrival.soonestAt, () => port.settle(arrival));
    return headAt;
  }

  /** Takes chunks out of the senders' queues, so that a failed call holds no port. */
  drop(isUnwanted: (chunk: OutboundChunk) => boolean): void {
    for (const port of this.sendPorts.values()) {
      port.drop(isUnwanted);
      port.booked = Infinity;
      this.book(port);
    }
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
