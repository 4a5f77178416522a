// The helpers for TensorFlow.js, and the same work without them. A case's bytes are those of its weights or its data.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { entryPoint, PACKAGE } from '../../package-under-test.js';
import { giving, type Makers } from './maker.js';

/** It is slow to load, so only the jobs that use it do. It must be the copy that the helpers find. */
async function load() {
  const tf: typeof import('@tensorflow/tfjs') = createRequire(join(PACKAGE, 'package.json'))('@tensorflow/tfjs');
  return { tf, ...(await entryPoint('tfjs')) };
}

export const TFJS: Makers = {
  /** The gradient of every weight is the rank's number, or the mean of those. */
  async tfStep(comm, bytes, kind) {
    const { tf, distributedOptimizer } = await load();
    const weights = tf.variable(tf.zeros([bytes / 4]));
    const optimizer = kind === 'distributed' ? distributedOptimizer(comm, tf.train.sgd(1)) : tf.train.sgd(1);
    const call = () => optimizer.minimize(() => weights.mul(comm.rank).sum(), false, [weights]);
    return {
      call,
      async check() {
        const expected = weights.dataSync()[0] - (kind === 'distributed' ? (comm.size - 1) / 2 : comm.rank);
        call();
        return weights.dataSync().filter((value) => value !== expected).length;
      },
      free: () => weights.dispose(),
    };
  },

  async broadcastVariables(comm, bytes) {
    const { tf, broadcastVariables } = await load();
    const weights = tf.variable(tf.fill([bytes / 4], comm.rank + 1));
    const call = () => broadcastVariables(comm, [weights]);
    return {
      call,
      async check() {
        tf.tidy(() => weights.assign(tf.fill([bytes / 4], comm.rank + 1)));
        await call();
        return weights.dataSync().filter((value) => value !== 1).length;
      },
      free: () => weights.dispose(),
    };
  },

  async averageMetrics(comm) {
    const callback = (await load()).averageMetrics(comm);
    return giving({ loss: (comm.size - 1) / 2 }, async () => {
      const logs = { loss: comm.rank };
      await callback.onEpochEnd(0, logs);
      return logs;
    });
  },

  async shard(comm, bytes, by) {
    const { tf, shard } = await load();
    const width = 16;
    const rows = bytes / 4 / width;
    const data = tf.tidy(() => tf.range(0, rows * width).reshape([rows, width]));
    const share = () =>
      by === 'helper' ? shard(comm, data) : data.gather(tf.range(comm.rank, rows, comm.size, 'int32'));
    const lastValue = (rows - comm.size + comm.rank + 1) * width - 1;
    return { ...giving(lastValue, () => tf.tidy(() => share().dataSync().at(-1))), free: () => data.dispose() };
  },
};
