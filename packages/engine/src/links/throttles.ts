// Links whose pace a test has changed in mid-run. Only pacing hears of that: algorithms are still chosen for the fabric
// that all ranks share, or they would choose differently.
import type { Network, Override } from '@hccl/fabric';

export class Throttles {
  private readonly overrides: Override[] = [];
  private throttled = new WeakMap<Network, Network>();

  add(override: Override): void {
    this.overrides.push(override);
    this.throttled = new WeakMap();
  }

  appliedTo(network: Network): Network {
    if (this.overrides.length === 0) return network;
    if (!this.throttled.has(network)) this.throttled.set(network, network.overridden(this.overrides));
    return this.throttled.get(network)!;
  }
}
