// How flows share links. A flow with load m on a link, and with the bound b, uses m ÷ b of that link's time. A link
// offers its time in proportion to the flows' weights, and what one does not use goes to the others, which is max-min
// fairness. A flow's bound is then the largest of its time alone and of m ÷ share on each of its links.
import { getOrInsert } from '@hccl/base';
import type { Contention, NetworkLink } from '@hccl/fabric';
import type { PlacedCall } from './call-table.js';
import type { CallLoad } from './loads.js';

/** A call that is under way, as its links see it. */
export interface Flow {
  readonly call: PlacedCall;
  /** The least time that the whole call could take with the shares that it has now. */
  boundMs: number;
}

interface User<F> {
  flow: F;
  load: CallLoad;
}

/** Shares depend on each other, and settle within a few passes. */
const PASSES = 3;
/** Factors are rounded to this many steps for each doubling, so that few predictions serve for all. */
const STEPS_PER_DOUBLING = 4;

const utilisationOf = ({ flow, load }: User<Flow>): number => load.ms / flow.boundMs;
const byNeed = (a: User<Flow>, b: User<Flow>): number =>
  utilisationOf(a) / a.load.weight - utilisationOf(b) / b.load.weight;

/** How many flows a user stands for, besides the one that asks. */
const rivalsIn = (user: User<Flow>, flow: Flow, load: CallLoad): number =>
  user.load.copies - (user.flow === flow && user.load === load ? 1 : 0);

/** The share of a link's time that one flow can have. */
function fairShare(flow: Flow, load: CallLoad, users: readonly User<Flow>[]): number {
  let free = 1;
  let weightLeft = load.weight;
  for (const user of users) weightLeft += rivalsIn(user, flow, load) * user.load.weight;
  for (const user of users.length > 1 ? users.toSorted(byNeed) : users) {
    const rivals = rivalsIn(user, flow, load);
    if (rivals > 0 && utilisationOf(user) / user.load.weight >= free / weightLeft) break;
    free -= rivals * utilisationOf(user);
    weightLeft -= rivals * user.load.weight;
  }
  return (load.weight * free) / weightLeft;
}

function roundedFactor(factor: number): number {
  const step = 2 ** Math.floor(Math.log2(factor)) / STEPS_PER_DOUBLING;
  // Single precision keeps the order of a sum from deciding a tie.
  return Math.round(Math.fround(factor / step)) * step;
}

export class Sharing<F extends Flow> {
  /** The flows whose share may have changed. */
  readonly unsettled = new Set<F>();
  private readonly users = new Map<NetworkLink, User<F>[]>();

  add(flow: F): void {
    for (const load of flow.call.loads) {
      const users = getOrInsert(this.users, load.link, () => []);
      if (users.push({ flow, load }) > 1 || load.copies > 1) for (const user of users) this.unsettled.add(user.flow);
    }
  }

  remove(flow: F): void {
    for (const load of flow.call.loads) {
      const users = this.users.get(load.link)!;
      const last = users.pop()!;
      if (last.flow !== flow) users[users.findIndex((user) => user.flow === flow)] = last;
      for (const user of users) this.unsettled.add(user.flow);
    }
    this.unsettled.delete(flow);
  }

  /** Gives the flows that were unsettled. All get their new bounds at once, so that flows which are alike stay so. */
  settle(): F[] {
    const flows = [...this.unsettled];
    this.unsettled.clear();
    for (let pass = 0; pass < PASSES; pass++) {
      const bounds = flows.map((flow) => this.boundOf(flow));
      if (flows.every(({ boundMs }, i) => boundMs === bounds[i])) break;
      flows.forEach((flow, i) => (flow.boundMs = bounds[i]));
    }
    return flows;
  }

  /**
   * How much slower a flow finds each role of link, and by how much the rounding of those factors is to be corrected.
   * Calls in a training step come in bursts, and the same ones together, so those on one link are taken to collide.
   */
  contentionOf(flow: F): { contention: Contention; correction: number } {
    const peaks = new Map<string, { aloneMs: number; contendedMs: number }>();
    for (const load of flow.call.loads) {
      const { link, ms, weight } = load;
      let contendedMs = ms;
      for (const user of this.users.get(link)!)
        contendedMs +=
          rivalsIn(user, flow, load) * Math.min((ms * user.load.weight) / weight, utilisationOf(user) * flow.boundMs);
      const peak = getOrInsert(peaks, link.role, () => ({ aloneMs: 0, contendedMs: 0 }));
      peak.aloneMs = Math.max(peak.aloneMs, ms);
      peak.contendedMs = Math.max(peak.contendedMs, contendedMs);
    }
    const contention: Contention = {};
    let roundedMs = flow.call.shape.aloneMs;
    let exactMs = roundedMs;
    for (const [role, { aloneMs, contendedMs }] of peaks) {
      const factor = roundedFactor(contendedMs / aloneMs);
      if (factor > 1) contention[role] = factor;
      roundedMs = Math.max(roundedMs, factor * aloneMs);
      exactMs = Math.max(exactMs, contendedMs);
    }
    return { contention, correction: exactMs / roundedMs };
  }

  /** How long the whole call would take if the others stayed as they are. Its schedule says what slower links cost it. */
  timeMsOf(flow: F): number {
    const { shape } = flow.call;
    const { contention, correction } = this.contentionOf(flow);
    const slowdown = Object.keys(contention).length > 0 ? shape.slowdown(contention) : 1;
    return Math.max(flow.boundMs, shape.aloneMs * slowdown * correction);
  }

  private boundOf(flow: F): number {
    let boundMs = flow.call.shape.aloneMs;
    for (const load of flow.call.loads) {
      const users = this.users.get(load.link)!;
      if (users.length > 1 || load.copies > 1) boundMs = Math.max(boundMs, load.ms / fairShare(flow, load, users));
    }
    return boundMs;
  }
}
