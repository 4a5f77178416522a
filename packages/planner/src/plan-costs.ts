// What the tasks of one rank's plan cost on a network: the route of each chunk, and the startup costs that it bears.
// The engine and the simulator both ask here.
import { getOrInsert } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { type Network, type NetworkLink, type Route, sendHop } from '@hccl/fabric';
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

  constructor(plan: Plan, network: Network, topology: Topology, rank: number) {
    const { sharedMs } = this;
    const routes = plan.sends.map(({ peer }) => network.route(topology[rank], topology[peer]));
    const shares = routes.some(({ stepMs, peerMs }) => stepMs + peerMs > 0) ? new Int32Array(2 * plan.size) : undefined;
    const byPort = new Map<NetworkLink, Map<number, number>>();
    routes.forEach((route, traffic) => {
      if (route.stepMs + route.peerMs === 0) return;
      const byStep = getOrInsert(byPort, sendHop(route).link, () => new Map());
      let [step, ofStep, ofPeer] = [SIGNAL_STEP, FREE, FREE];
      for (const task of plan.sends[traffic].tasks) {
        if (plan.stepOf(task) !== step) {
          step = plan.stepOf(task);
          ofStep = getOrInsert(byStep, step, () => sharedMs.push(0) - 1);
          ofPeer = sharedMs.push(route.peerMs) - 1;
          // Where two levels share a port, a step that uses both pays for the dearer.
          sharedMs[ofStep] = Math.max(sharedMs[ofStep], route.stepMs);
        }
        shares![2 * task] = ofStep;
        shares![2 * task + 1] = ofPeer;
      }
    });
    this.sendRoutes = routes;
    this.shares = shares;
    this.unpaidMs = sharedMs.slice();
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
