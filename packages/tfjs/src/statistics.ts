// Batch normalisation keeps moving statistics, which each rank's batches move and no gradient does. Their update is
// linear, so the mean over the ranks is what one set would hold after seeing the mean of the batches' statistics.
import * as tf from '@tensorflow/tfjs';
import type { Communicator } from '@hccl/runtime';
import { allReduceSync } from './checks.js';

/** TensorFlow.js appends a number to a name that is taken. */
const MOVING = /\/moving_(mean|variance)(_\d+)?$/;

export class MovingStatistics {
  private readonly moved = new Set<tf.Variable>();

  /** Notes those that `forward` assigns to. Others may be of a model that only this rank has. */
  watch<T>(forward: () => T): T {
    const all = Object.values(tf.engine().registeredVariables).filter(({ name }) => MOVING.test(name));
    const before = all.map(({ dataId }) => dataId);
    const result = forward();
    for (const [i, variable] of all.entries()) if (variable.dataId !== before[i]) this.moved.add(variable);
    return result;
  }

  /** Of those that have moved since it was last called. It blocks. */
  average(comm: Communicator): void {
    const variables = [...this.moved];
    if (variables.length === 0) return;
    this.moved.clear();
    const means = Float32Array.from(variables.flatMap((variable) => [...variable.dataSync()]));
    allReduceSync(comm, means, 'avg');
    let at = 0;
    for (const variable of variables)
      tf.tidy(() => variable.assign(tf.tensor(means.subarray(at, (at += variable.size)), variable.shape)));
  }
}
