// What the tasks of one rank's plan cost on a network: the route of each chunk, and the startup costs that it bears.
// The engine and the simulator both ask here.
import { getOrInsert } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { sendHop, type Network, type Resource, type Route } from '@hccl/fabric';
import { SIGNAL_STEP, type Plan, type Task } from './plan.js';

export class PlanCosts {
  /** By index into the plan's `sends`. */
  readonly sendRoutes: Route[];
  /** Costs that several chunks share, of which the first to leave pays. The first stands for none. */
  private readonly sharedMs: number[] = [0];
  private readonly isPaid: Uint8Array;
  /** By task, indexes into those: the cost of its step on its port, and that of its step to its peer. */
  private readonly stepCosts: Int32Array;
  private readonly peerCosts: Int32Array;

  constructor(plan: Plan, network: Network, topology: Topology, rank: number) {
    const { sharedMs } = this;
    this.sendRoutes = plan.sends.map(({ peer }) => network.route(topology[rank], topology[peer]));
    this.stepCosts = new Int32Array(plan.tasks.length);
    this.peerCosts = new Int32Array(plan.tasks.length);
    const byPort = new Map<Resource, number[]>();
    plan.sends.forEach(({ tasks }, traffic) => {
      const route = this.sendRoutes[traffic];
      if (route.stepMs + route.peerMs === 0) return;
      const ofPort = getOrInsert(byPort, sendHop(route).resource, () => []);
      const ofPeer: number[] = [];
      for (const { step, index } of tasks) {
        if (step === SIGNAL_STEP) continue;
        const cost = (ofPort[step] ??= sharedMs.push(0) - 1);
        // Where two levels share a port, a step that uses both pays for the dearer.
        sharedMs[cost] = Math.max(sharedMs[cost], route.stepMs);
        this.stepCosts[index] = cost;
        this.peerCosts[index] = ofPeer[step] ??= sharedMs.push(route.peerMs) - 1;
      }
    });
    this.isPaid = new Uint8Array(sharedMs.length);
  }

  /** Comes before each further run of the plan. */
  reset(): void {
    this.isPaid.fill(0);
  }

  /** How long a chunk whose turn has come holds the port before it leaves. */
  takeSetupMs({ index }: Task): number {
    return this.take(this.stepCosts[index]) + this.take(this.peerCosts[index]);
  }

  private take(cost: number): number {
    if (this.isPaid[cost]) return 0;
    this.isPaid[cost] = 1;
    return this.sharedMs[cost];
  }
}
