// Deals data out among the ranks.
import * as tf from '@tensorflow/tfjs';
import { badArgument, check, mustBe, range } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import { COMMUNICATOR } from './checks.js';

type Dataset<T extends tf.TensorContainer> = tf.data.Dataset<T>;

/** A rank keeps its element of a round only once that round has proved to be whole. */
async function* deal<T extends tf.TensorContainer>(
  { rank, size }: Communicator,
  dataset: Dataset<T>,
): AsyncGenerator<T> {
  const iterator = await dataset.iterator();
  for (;;) {
    let own: T | undefined;
    for (const turn of range(size)) {
      const { done, value } = await iterator.next();
      if (done) return tf.dispose(own);
      if (turn === rank) own = value;
      else tf.dispose(value);
    }
    yield own!;
  }
}

function shareOf({ size }: Communicator, length: number): number {
  if (length < size) throw badArgument(`shard: ${length} elements are too few for ${size} ranks`);
  return Math.floor(length / size);
}

/**
 * Gives this rank every `size`th element of a dataset, or row of a tensor, from its own rank on. The last few are
 * dropped if they do not go round, since all ranks must make the same number of steps.
 */
export function shard<T extends tf.TensorContainer>(comm: Communicator, data: Dataset<T>): Dataset<T>;
export function shard<T extends tf.Tensor>(comm: Communicator, data: T): T;
export function shard(comm: Communicator, data: Dataset<tf.TensorContainer> | tf.Tensor): unknown {
  check('shard: comm', comm, COMMUNICATOR);
  if (data instanceof tf.Tensor && data.rank > 0) {
    const rows = range(shareOf(comm, data.shape[0])).map((i) => i * comm.size + comm.rank);
    return tf.tidy(() => tf.gather(data, rows));
  }
  if (!(data instanceof tf.data.Dataset))
    throw badArgument(mustBe('shard: data', data, 'a dataset or a tensor with rows'));
  // `generator` awaits each `next`, though its type does not say so.
  const dealt = tf.data.generator(() => deal(comm, data) as unknown as Iterator<tf.TensorContainer>);
  return Object.assign(dealt, { size: data.size === null ? null : shareOf(comm, data.size) });
}
