// One sweep as a fabric would run it: the call that each of its points stands for, and what that call would take.
import { roundSizesOf } from '@hccl/cluster';
import { networkOf, type CallClass, type Fabric, type Leaf, type Network } from '@hccl/fabric';
import { elementsPerRound, patternOf, type Algorithm, type Catalog, type Problem } from '@hccl/schedule';
import { classOf, classOfSend, costsOfCall, costsOfSend } from '../call-costs.js';
import type { Measurement, Sweep } from '../logs/sweep.js';
import { Predictor } from '../predictor.js';
import { Selector } from '../selector.js';
import { sendRecvProblem, shift } from '../send-recv.js';
import { problemOfBytes } from '../sizes.js';
import { Formula } from './formula.js';

export class Subject {
  private readonly network: Network;
  private readonly predictor: Predictor;
  private readonly selector: Selector;
  private readonly sizes = roundSizesOf();

  constructor(
    private readonly sweep: Sweep,
    fabric: Fabric,
    private readonly catalog: Catalog,
  ) {
    const { topology } = sweep;
    // One base serves logs of many shapes, and most of those may leave its degraded ranks out.
    const overrides = fabric.overrides.filter(({ ranks }) => ranks.every((rank) => rank < topology.length));

    this.network = networkOf({ ...fabric, overrides, leaf: fabric.leaf && byPosition(fabric.leaf) }, topology);
    this.predictor = new Predictor(this.network, this.sizes);
    this.selector = new Selector(catalog, this.network.topology, this.network, this.sizes);
  }

  classOf(point: Measurement): CallClass {
    return this.sweep.operation === 'sendRecv'
      ? classOfSend(this.network.topology, point.bytes)
      : classOf(this.problemOf(point));
  }

  algorithmFor(point: Measurement): Algorithm {
    const { catalog, sweep } = this;
    if (sweep.operation === 'sendRecv') return shift;
    const problem = this.problemOf(point);
    if (catalog.isChoice(sweep.algorithm)) return this.selector.resolve(sweep.algorithm, problem, point.data);
    return catalog.fitting(sweep.algorithm, problem.collective, problem.topology);
  }

  /** As `plan` predicts it, or for sendrecv as `bench` does. */
  predictedUs(point: Measurement): number {
    const { predictor, network } = this;
    if (this.sweep.operation === 'sendRecv')
      return predictor.predictSendRecv(network.topology, point.bytes).predictedUs;
    return predictor.predict(this.algorithmFor(point), this.problemOf(point)).predictedUs;
  }

  formulaFor(point: Measurement): Formula {
    const { network, sizes } = this;
    const problem = this.problemOf(point);
    const { collective, topology, elementBytes } = problem;
    const isSend = this.sweep.operation === 'sendRecv';
    const costs = isSend ? costsOfSend(network, topology, point.bytes) : costsOfCall(network, problem, sizes);
    const perRound = isSend
      ? sizes.roundBytes
      : elementsPerRound(collective, topology.length, elementBytes, sizes.roundBytes);
    return new Formula(this.algorithmFor(point), problem, network, costs, perRound);
  }

  private problemOf({ bytes, elementBytes }: Measurement): Problem {
    const { operation } = this.sweep;
    const { topology } = this.network;
    if (operation === 'sendRecv') return sendRecvProblem(topology, bytes);
    const problem = problemOfBytes(patternOf(operation), topology, bytes, elementBytes, 0);
    // The tests give the V forms equal blocks, and some releases print sizes whose blocks we would round down to nothing.
    return { ...problem, collective: operation, counts: Math.max(1, problem.counts as number) };
  }
}

/** A log's hosts are not known by their `server_id`s, so they are taken to fill the leaves in order. */
function byPosition(leaf: Leaf): Leaf {
  return typeof leaf.servers === 'number' ? leaf : { ...leaf, servers: leaf.servers[0].length };
}
