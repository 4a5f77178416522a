// What the tasks of one rank's plan cost on a network: the route of each chunk, and the startup costs that it bears.
// The engine and the simulator both ask here.
import { getOrInsert } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import {
  hasSetup,
  hasSlowdown,
  type Network,
  type NetworkLink,
  receiveHop,
  type Route,
  sendersByPort,
  sendHop,
  slowdownOf,
  stepMsOf,
  stretchOf,
} from '@hccl/fabric';
import { type Plan, SIGNAL_STEP } from '@hccl/schedule';

/** The first of the shared costs, which is 0. */
const FREE = 0;

export class PlanCosts {
  /** By index into the plan's `sends`. */
  readonly sendRoutes: Route[];
  /** Costs that several chunks share, of which the first to leave pays. */
  private readonly sharedMs: number[] = [0];
  private unpaidMs: number[];
  /** For each task, two indexes into those: the cost of its step on its port, and that of its step to its peer. */
  private readonly shares: Int32Array | undefined;

  private routesIn: Route[] | undefined;
  private senders: Map<NetworkLink, number> | undefined;
  private reducingSteps: Set<number> | undefined;

  constructor(
    private readonly plan: Plan,
    private readonly network: Network,
    private readonly topology: Topology,
    private readonly rank: number,
  ) {
    const { sharedMs } = this;
    const routes = plan.sends.map(({ peer }) => network.route(topology[rank], topology[peer]));
    const shares = routes.some(hasSetup) ? new Int32Array(2 * plan.size) : undefined;
    const byPort = new Map<NetworkLink, Map<number, number>>();
    routes.forEach((route, traffic) => {
      if (!hasSetup(route)) return;
      const byStep = getOrInsert(byPort, sendHop(route).link, () => new Map());
      let [step, ofStep, ofPeer] = [SIGNAL_STEP, FREE, FREE];
      for (const task of plan.sends[traffic].tasks) {
        if (plan.stepOf(task) !== step) {
          step = plan.stepOf(task);
          ofStep = getOrInsert(byStep, step, () => sharedMs.push(0) - 1);
          ofPeer = sharedMs.push(route.peerMs) - 1;
          // A step pays for the dearest of its transfers through the port.
          sharedMs[ofStep] = Math.max(sharedMs[ofStep], stepMsOf(route, plan.transferBytesOf(task)));
        }
        shares![2 * task] = ofStep;
        shares![2 * task + 1] = ofPeer;
      }
    });
    this.sendRoutes = routes;
    this.shares = shares;
    this.unpaidMs = sharedMs.slice();
  }

  /** By index into the plan's `receives`. Most simulations never need them. */
  get receiveRoutes(): Route[] {
    const { plan, network, topology, rank } = this;
    return (this.routesIn ??= plan.receives.map(({ peer }) => network.route(topology[peer], topology[rank])));
  }

  stretchOfSend(task: number): number {
    const { plan } = this;
    const route = this.sendRoutes[plan.trafficOf(task)];
    const stretch = stretchOf(route, plan.transferBytesOf(task));
    if (route.reduceSlowdown === 0) return stretch;
    this.reducingSteps ??= new Set(
      plan.receives.flatMap(({ tasks }) =>
        tasks.filter((each) => plan.kindOf(each) === 'reduce').map((each) => plan.stepOf(each)),
      ),
    );
    return stretch + slowdownOf(route, this.reducingSteps.has(plan.stepOf(task)), 1);
  }

  /** The stretch of a chunk that comes in by `route`, once it has left its sender's port. */
  stretchOfReceive(task: number, route: Route): number {
    const { plan } = this;
    const stretch = stretchOf(route, plan.transferBytesOf(task));
    if (!hasSlowdown(route)) return stretch;
    // A peer that sends only signals does not count.
    this.senders ??= sendersByPort(this.receiveRoutes.filter((_, traffic) => plan.receives[traffic].bytes > 0));
    const senders = this.senders.get(receiveHop(this.receiveRoutes[plan.trafficOf(task)]).link)!;
    return stretch + slowdownOf(route, plan.kindOf(task) === 'reduce', senders);
  }

  /** Comes before each further run of the plan. */
  reset(): void {
    this.unpaidMs = this.sharedMs.slice();
  }

  /** How long a chunk whose turn has come holds the port before it leaves. */
  takeSetupMs(task: number): number {
    const { shares, unpaidMs } = this;
    if (!shares) return 0;
    const ms = unpaidMs[shares[2 * task]] + unpaidMs[shares[2 * task + 1]];
    unpaidMs[shares[2 * task]] = unpaidMs[shares[2 * task + 1]] = 0;
    return ms;
  }
}
