// One communicator on one fabric, with the settings that its ranks run under. Real ranks and all predictions ask it
// what a call runs, so they cannot disagree.
import { type RoundSizes, roundSizesOf, type Settings } from '@hccl/settings';
import { type DType, isInteger, needsWideSum, type ReduceOp } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Crowding, Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Catalog,
  type Collective,
  elementsPerRound,
  isChoice,
  type Problem,
  proveCall,
  strict,
  traitsOf,
} from '@hccl/schedule';
import { type CallCosts, costsOfCall } from './call-costs.js';
import { Predictor } from './predictor.js';
import { Selector } from './selector.js';
import type { DataKind } from './vendors/call.js';

/** The settings that bear on what a call runs. */
export type ModelSettings = Partial<Pick<Settings, 'algorithm' | 'deterministic' | 'bufferSizeMiB'>>;

export interface ModelOptions {
  network: Network;
  catalog: Catalog;
  settings?: ModelSettings;
  /** The communicator's seats on the network; all of them by default. */
  topology?: Topology;
  /** Hears of a plug-in that `auto` passes over for a flaw. */
  warn?: (message: string) => void;
}

export interface CallRequest extends DataKind {
  problem: Problem;
  /** A name, such as `auto`, or an algorithm itself. Undefined leaves it to HCCL_ALGO. */
  algorithm?: string | Algorithm;
  /** A bundle of fused calls is one call to the fabric, wherever it has to be cut. */
  isBundle?: boolean;
}

export interface ResolvedCall {
  problem: Problem;
  algorithm: Algorithm;
  /** How many elements of each block one round takes. */
  perRound: number;
  costs: CallCosts;
}

export class ClusterModel {
  readonly network: Network;
  readonly catalog: Catalog;
  readonly topology: Topology;
  readonly sizes: RoundSizes;
  readonly selector: Selector;
  readonly predictor: Predictor;

  constructor(private readonly options: ModelOptions) {
    const { network, catalog, settings = {}, topology = network.topology, warn } = options;
    this.network = network;
    this.catalog = catalog;
    this.topology = topology;
    this.sizes = roundSizesOf(settings.bufferSizeMiB);
    this.selector = new Selector(catalog, topology, network, this.sizes, settings.algorithm, warn);
    this.predictor = new Predictor(network, this.sizes);
  }

  /** For a sub-communicator. */
  on(topology: Topology): ClusterModel {
    return new ClusterModel({ ...this.options, topology });
  }

  /** The same communicator, where other calls take a share of its links. */
  crowded(crowding: Crowding): ClusterModel {
    return new ClusterModel({ ...this.options, topology: this.topology, network: this.network.crowded(crowding) });
  }

  /**
   * Whether one rank gathers all the terms of each element, and folds them in rank order. Only then can a mean be summed
   * in a wider type. That of integers always is, and that of 16-bit floats unless an algorithm was named.
   */
  isStrict(collective: Collective, { dtype, op, algorithm }: Omit<CallRequest, 'problem'>): boolean {
    if (!traitsOf(collective).reduces) return false;
    if (this.options.settings?.deterministic === 'strict') return true;
    if (!needsWideSum(op as ReduceOp, dtype as DType)) return false;
    if (isInteger(dtype as DType)) return true;
    return algorithm === undefined ? this.selector.isAutomatic(collective) : algorithm === 'auto';
  }

  /** What a call runs. It throws if an algorithm that the call names does not fit it, or fails its proof. */
  resolveCall(request: CallRequest): ResolvedCall {
    return this.resolveCallInto(request, (call) => {
      proveCall(this.catalog, call.algorithm, call.problem, call.perRound);
      return call;
    });
  }

  /** As `resolveCall`, but any proof is left to `use`. If that throws for a plug-in that was not named, it picks again. */
  resolveCallInto<T extends object>(request: CallRequest, use: (call: ResolvedCall) => T): T {
    const { catalog, selector, network } = this;
    const { problem, algorithm: asked, isBundle } = request;
    const { collective, topology, elementBytes } = problem;
    const perRound = elementsPerRound(collective, topology.length, elementBytes, this.sizes.roundBytes);
    const costs = costsOfCall(network, problem, isBundle ? roundSizesOf(Infinity) : this.sizes);
    const run = (algorithm: Algorithm): T => use({ problem, algorithm, perRound, costs });
    const isStrict = this.isStrict(collective, request);
    if (asked === undefined || isChoice(asked)) {
      if (isStrict) return run(strict);
      return selector.pickSound((flawed) => selector.resolve(asked, problem, request, flawed), run);
    }
    const named = typeof asked === 'string' ? catalog.fitting(asked, collective, topology) : asked;
    return run(isStrict ? strict : named);
  }

  /** By the name that a call has reported. */
  algorithmNamed(name: string): Algorithm {
    return name === strict.name ? strict : this.catalog.get(name);
  }
}
