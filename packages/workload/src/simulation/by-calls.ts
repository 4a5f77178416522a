// The model for workloads with too many chunks: a call is one flow. It begins when its last rank is ready, goes at the
// speed that the calls beside it leave it, and ends on all its ranks at once.
import { getOrInsert } from '@hccl/base';
import type { NetworkLink } from '@hccl/fabric';
import type { SimulatedClock } from '@hccl/planner';
import type { PlacedCall } from './call-shapes.js';
import type { CallModel, JoinCall } from './execution.js';
import { crowdedMsOf, settleShares, type LinkUser, type Sharer } from './sharing.js';

/** Speeds are worked out this much after a change, so that all changes of one instant are taken together. */
const SETTLE_MS = 1e-6;

interface Flow extends Sharer {
  /** The share of it that was left at `since`, and how long all of it would take at its speed since then. */
  left: number;
  since: number;
  totalMs: number;
  endAt: number;
  onEnd(): void;
}

export class ByCalls implements CallModel {
  private readonly users = new Map<NetworkLink, LinkUser[]>();
  /** For each call, the users of each link that it loads. */
  private readonly usersByCall = new Map<PlacedCall, LinkUser[][]>();
  /** The flows whose speed may have changed, and when. */
  private readonly unsettled = new Set<Flow>();
  private changedAt: number | undefined;

  constructor(private readonly clock: SimulatedClock) {}

  open(call: PlacedCall, onDone: (position: number) => void): JoinCall {
    const { ranks, shape } = call;
    const joined: number[] = [];
    let hasEnded = false;
    const onEnd = (): void => {
      hasEnded = true;
      joined.forEach((position) => onDone(position));
    };
    return (position) => {
      if (hasEnded) return this.clock.at(this.clock.now, () => onDone(position));
      joined.push(position);
      if (shape.isEager ? position === 0 : joined.length === ranks.length) this.start(call, onEnd);
    };
  }

  private start(call: PlacedCall, onEnd: () => void): void {
    const totalMs = call.shape.aloneMs();
    const flow = { call, boundMs: totalMs, left: 1, since: this.clock.now, totalMs, endAt: 0, onEnd };
    this.usersFor(call).forEach((users, i) => {
      users.push({ sharer: flow, load: call.loads[i] });
      if (users.length > 1) this.unsettle(users);
    });
    this.schedule(flow);
  }

  private schedule(flow: Flow): void {
    const endAt = flow.since + flow.left * flow.totalMs;
    flow.endAt = endAt;
    this.clock.at(Math.max(endAt, this.clock.now), () => flow.endAt === endAt && this.end(flow));
  }

  private end(flow: Flow): void {
    flow.endAt = NaN;
    for (const users of this.usersFor(flow.call)) {
      users.splice(
        users.findIndex(({ sharer }) => sharer === flow),
        1,
      );
      this.unsettle(users);
    }
    this.unsettled.delete(flow);
    flow.onEnd();
  }

  private usersFor(call: PlacedCall): LinkUser[][] {
    return getOrInsert(this.usersByCall, call, () =>
      call.loads.map(({ link }) => getOrInsert(this.users, link, () => [])),
    );
  }

  private unsettle(users: LinkUser[]): void {
    if (users.length > 0 && this.changedAt === undefined) {
      this.changedAt = this.clock.now;
      this.clock.at(this.clock.now + SETTLE_MS, () => this.settle());
    }
    for (const { sharer } of users) this.unsettled.add(sharer as Flow);
  }

  private settle(): void {
    const flows = [...this.unsettled];
    const usersOf = (link: NetworkLink): LinkUser[] => this.users.get(link)!;
    settleShares(flows, usersOf);
    for (const flow of flows) {
      const totalMs = crowdedMsOf(flow, usersOf);
      if (totalMs === flow.totalMs) continue;
      const time = Math.max(flow.since, this.changedAt!);
      flow.left -= (time - flow.since) / flow.totalMs;
      flow.since = time;
      flow.totalMs = totalMs;
      this.schedule(flow);
    }
    this.unsettled.clear();
    this.changedAt = undefined;
  }
}
