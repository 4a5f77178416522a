// One communicator on one fabric, with the settings that its ranks run under. Real ranks and all predictions ask it
// what a call runs, so they cannot disagree.
import { type RoundSizes, roundSizesOf, type Settings } from '@hccl/settings';
import { type DType, isInteger, needsWideSum, type ReduceOp } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Contention, Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Catalog,
  type Collective,
  isChoice,
  type Problem,
  proveCall,
  strict,
  traitsOf,
} from '@hccl/schedule';
import { costsOfSend, divide, type DividedCall } from './call-costs.js';
import { Predictor, type ResolvedCall } from './predictor.js';
import { direct } from './sends.js';
import { type OpenSearch, Selector } from './selector.js';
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

export class ClusterModel {
  readonly network: Network;
  readonly catalog: Catalog;
  readonly topology: Topology;
  readonly sizes: RoundSizes;
  readonly selector: Selector;
  readonly predictor: Predictor;

  /** Models of one communicator may share a `predictor`. */
  constructor(
    private readonly options: ModelOptions,
    predictor?: Predictor,
  ) {
    const { network, catalog, settings = {}, topology = network.topology, warn } = options;
    this.network = network;
    this.catalog = catalog;
    this.topology = topology;
    this.sizes = roundSizesOf(settings.bufferSizeMiB);
    this.predictor = predictor ?? new Predictor(network, catalog);
    this.selector = new Selector(this, settings.algorithm, warn);
  }

  /** For a sub-communicator. */
  on(topology: Topology): ClusterModel {
    return new ClusterModel({ ...this.options, topology });
  }

  /** The same communicator, where other calls take a share of its links. */
  contended(contention: Contention): ClusterModel {
    return new ClusterModel({ ...this.options, network: this.network.contended(contention) }, this.predictor);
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
    const { catalog, selector } = this;
    const { problem, algorithm: asked } = request;
    const { collective, topology } = problem;
    const call = this.divide(request);
    const run = (algorithm: Algorithm): T => use({ ...call, algorithm });
    const isStrict = this.isStrict(collective, request);
    if (asked === undefined || isChoice(asked)) {
      if (isStrict) return run(strict);
      return selector.pickSound((flawed) => selector.resolve(asked, call, request, flawed), run);
    }
    const named = typeof asked === 'string' ? catalog.fitting(asked, collective, topology) : asked;
    return run(isStrict ? strict : named);
  }

  /** The search by `auto` that resolving a call would begin with, unless it has been made. */
  openSearch(request: CallRequest): OpenSearch | undefined {
    const { problem, algorithm } = request;
    if ((algorithm !== undefined && !isChoice(algorithm)) || this.isStrict(problem.collective, request))
      return undefined;
    return this.selector.openSearch(algorithm, this.divide(request), request);
  }

  /** The call that an algorithm would make of a problem, whatever the settings say. */
  callBy(algorithm: Algorithm, problem: Problem): ResolvedCall {
    return { ...this.divide({ problem }), algorithm };
  }

  /** A send from each rank to the next or, with `pair`, from one rank to another. */
  resolveSend(bytes: number, pair?: readonly [from: number, to: number]): ResolvedCall {
    const { network, topology, sizes } = this;
    const seats = pair?.map((rank) => topology[rank]) ?? topology;
    // The collective only picks a method of `direct`.
    const collective = pair ? 'broadcast' : 'allReduce';
    const problem: Problem = { collective, topology: seats, counts: bytes, elementBytes: 1, root: 0 };
    return { problem, algorithm: direct, perRound: sizes.roundBytes, costs: costsOfSend(network, topology, bytes) };
  }

  /** By the name that a call has reported. */
  algorithmNamed(name: string): Algorithm {
    return name === strict.name ? strict : this.catalog.get(name);
  }

  private divide({ problem, isBundle }: Pick<CallRequest, 'problem' | 'isBundle'>): DividedCall {
    return divide(problem, this.network, isBundle ? { ...this.sizes, bufferBytes: Infinity } : this.sizes);
  }
}
