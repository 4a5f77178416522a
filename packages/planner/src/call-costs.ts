// What a whole call costs beyond its bytes: which regime it is in, and which of its rounds pay the fixed costs. The
// engine and the predictions both ask here.
import type { RoundSizes } from '@hccl/settings';
import { spans, type Topology } from '@hccl/cluster';
import type { CallClass, CallName, Contention, Network } from '@hccl/fabric';
import { elementsPerRound, meanCount, widthOf, type Collective, type Problem } from '@hccl/schedule';

export interface RoundTerms {
  /** With the startup costs that this round pays. */
  readonly network: Network;
  /** Passes before its first chunk. */
  readonly callMs: number;
}

export class CallCosts {
  private readonly first: RoundTerms;
  private readonly restarting: RoundTerms;
  private readonly continuing: RoundTerms;

  /** `buffersPerRound` is how many times the library would start afresh in one of our rounds. */
  constructor(
    readonly network: Network,
    private readonly size: number,
    private readonly buffersPerRound: number,
  ) {
    this.first = { network, callMs: size > 1 ? network.callMs : 0 };
    this.restarting = { network, callMs: 0 };
    this.continuing = { network: network.withStartup(0), callMs: 0 };
  }

  /** Equal for calls on one communicator that cost the same. */
  get key(): string {
    return `${this.network.key} ${this.buffersPerRound}`;
  }

  /** Where other calls take a share of the links. */
  contended(contention: Contention): CallCosts {
    return new CallCosts(this.network.contended(contention), this.size, this.buffersPerRound);
  }

  termsOf(round: number): RoundTerms {
    if (round === 0) return this.first;
    return this.startsIn(round + 1) > this.startsIn(round) ? this.restarting : this.continuing;
  }

  /** How many of the first `rounds` pay the startup costs. */
  startsIn(rounds: number): number {
    return Math.max(1, Math.ceil(rounds * this.buffersPerRound));
  }
}

export const callNameOf = (operation: Collective | 'sendRecv'): CallName =>
  operation.replace(/V$/, '').toLowerCase() as CallName;

export function classOf(problem: Problem): CallClass {
  const { collective, topology, elementBytes } = problem;
  const bytes = meanCount(problem) * elementBytes * widthOf(collective, topology.length);
  return {
    name: callNameOf(collective),
    bytesPerRank: bytes / topology.length,
    ranks: topology.length,
    spansServers: spans(topology, 'server'),
  };
}

/** A call, cut into rounds. */
export interface DividedCall {
  problem: Problem;
  /** How many elements of each block one round takes. */
  perRound: number;
  costs: CallCosts;
}

/** HCCL runs a schedule again for each HCCL_BUFFSIZE of data. NCCL streams all of it through one. */
export function divide(problem: Problem, network: Network, { roundBytes, bufferBytes }: RoundSizes): DividedCall {
  const { collective, topology, elementBytes } = problem;
  const buffersPerRound = network.streams ? 0 : roundBytes / bufferBytes;
  return {
    problem,
    perRound: elementsPerRound(collective, topology.length, elementBytes, roundBytes),
    costs: new CallCosts(network.forCall(classOf(problem)), topology.length, buffersPerRound),
  };
}

export const classOfSend = (topology: Topology, bytes: number): CallClass => ({
  name: 'sendrecv',
  bytesPerRank: bytes,
  ranks: topology.length,
  spansServers: spans(topology, 'server'),
});

/** A send is one step, however large. `topology` is its communicator's. */
export function costsOfSend(network: Network, topology: Topology, bytes: number): CallCosts {
  return new CallCosts(network.forCall(classOfSend(topology, bytes)), topology.length, 0);
}
