// Makes the metrics of an epoch the same on all ranks.
import * as tf from '@tensorflow/tfjs';
import { check, mean } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import { COMMUNICATOR, explained } from './checks.js';

type Logs = Record<string, number | tf.Scalar>;

async function average(comm: Communicator, logs: Logs): Promise<void> {
  const own: Record<string, number> = {};
  for (const [name, value] of Object.entries(logs)) {
    own[name] = value instanceof tf.Tensor ? (await value.data())[0] : value;
    tf.dispose(value);
  }
  const all = await comm.allGatherObject(own).catch((error) => Promise.reject(explained(error)));
  // Perhaps only some ranks validate, but all must see the result to stop at the same epoch.
  for (const name of new Set(all.flatMap(Object.keys))) logs[name] = mean(all.flatMap((each) => each[name] ?? []));
}

/** A callback for `fit` and `fitDataset`. The callbacks after it, and the history, see the means over all ranks. */
export function averageMetrics(comm: Communicator): tf.Callback {
  check('averageMetrics: comm', comm, COMMUNICATOR);
  return new (class extends tf.Callback {
    // It must not need `this`: in a list that begins with a plain object, `fit` calls it on a wrapper.
    override async onEpochEnd(_epoch: number, logs: Logs = {}): Promise<void> {
      await average(comm, logs);
    }
  })();
}
