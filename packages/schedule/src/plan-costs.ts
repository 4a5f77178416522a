// What the tasks of one rank's plan cost on a network: the route of each chunk, and the startup costs that it bears.
// The engine and the simulator both ask here.
import { getOrInsert } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { sendHop, type Network, type Resource, type Route } from '@hccl/fabric';
import { SIGNAL_STEP, type Plan, type Task } from './plan.js';

/** A cost that several chunks share. The first of them to leave pays it. */
interface Toll {
  ms: number;
  isPaid: boolean;
}

export class PlanCosts {
  /** By index into the plan's `sends`. */
  readonly sendRoutes: Route[];
  /** By task: that of its step on its port, and that of its step to its peer. */
  private readonly tollsByTask = new Map<Task, [Toll, Toll]>();

  constructor(plan: Plan, network: Network, topology: Topology, rank: number) {
    this.sendRoutes = plan.sends.map(({ peer }) => network.route(topology[rank], topology[peer]));
    const stepTolls = new Map<Resource, Toll[]>();
    plan.sends.forEach(({ tasks }, traffic) => {
      const route = this.sendRoutes[traffic];
      if (route.stepMs + route.peerMs === 0) return;
      const ofPort = getOrInsert(stepTolls, sendHop(route).resource, () => []);
      const byStep: [Toll, Toll][] = [];
      for (const task of tasks) {
        if (task.step === SIGNAL_STEP) continue;
        const stepToll = (ofPort[task.step] ??= { ms: 0, isPaid: false });
        // Where two levels share a port, a step that uses both pays for the dearer.
        stepToll.ms = Math.max(stepToll.ms, route.stepMs);
        this.tollsByTask.set(task, (byStep[task.step] ??= [stepToll, { ms: route.peerMs, isPaid: false }]));
      }
    });
  }

  /** Comes before each further run of the plan. */
  reset(): void {
    for (const tolls of this.tollsByTask.values()) for (const toll of tolls) toll.isPaid = false;
  }

  /** How long a chunk whose turn has come holds the port before it leaves. */
  takeSetupMs(task: Task): number {
    const tolls = this.tollsByTask.get(task);
    if (!tolls) return 0;
    let ms = 0;
    for (const toll of tolls) {
      if (!toll.isPaid) ms += toll.ms;
      toll.isPaid = true;
    }
    return ms;
  }
}
