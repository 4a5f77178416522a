// Deals data out among the ranks.
import * as tf from '@tensorflow/tfjs';
import { badArgument, check, type HcclError, mustBe, range } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import { COMMUNICATOR, SHUFFLE_ADVICE } from './checks.js';
import { isContainer, noteSharded, RowDigests } from './row-order.js';
import { isShuffledWithoutSeed } from './unseeded.js';

type Dataset<T extends tf.TensorContainer> = tf.data.Dataset<T>;

const tooFew = ({ size }: Communicator, length: number): HcclError =>
  badArgument(`shard: ${length} elements are too few for ${size} ranks`);

/** Whoever gets an element disposes of its tensors. */
function copyOf<T extends tf.TensorContainer>(element: T): T {
  if (element instanceof tf.Tensor) return tf.keep(element.clone()) as T;
  if (!isContainer(element)) return element;
  const entries = Object.entries(element).map(([key, part]) => [key, copyOf(part)] as const);
  return (Array.isArray(element) ? entries.map(([, part]) => part) : Object.fromEntries(entries)) as T;
}

/** A rank that the last round does not reach gets its first element again. */
async function* deal<T extends tf.TensorContainer>(
  comm: Communicator,
  dataset: Dataset<T>,
  digests: RowDigests | undefined,
): AsyncGenerator<T> {
  const { rank, size } = comm;
  const iterator = await dataset.iterator();
  let spare: T | undefined;
  let count = 0;
  for (let next = await iterator.next(); !next.done; next = await iterator.next(), count++) {
    digests?.add(next.value);
    if (count === rank && rank > 0) spare = copyOf(next.value);
    if (count % size === rank) yield next.value;
    else tf.dispose(next.value);
  }
  const isShort = count % size > 0 && count % size <= rank;
  if (count < size || !isShort) tf.dispose(spare);
  if (count < size) throw tooFew(comm, count);
  if (digests) noteSharded(comm, digests);
  if (isShort) yield spare!;
}

function shareOf(comm: Communicator, length: number): number {
  if (length < comm.size) throw tooFew(comm, length);
  return Math.ceil(length / comm.size);
}

function shardRows(comm: Communicator, data: tf.Tensor): tf.Tensor {
  const [length] = data.shape;
  const rows = range(shareOf(comm, length)).map((i) => i * comm.size + comm.rank);
  const digests = new RowDigests();
  digests.add(data);
  noteSharded(comm, digests);
  return tf.tidy(() =>
    tf.gather(
      data,
      rows.map((row) => (row < length ? row : comm.rank)),
    ),
  );
}

/**
 * Gives this rank every `size`th element of a dataset, or row of a tensor, from its own rank on. All ranks must make the
 * same number of steps, so one whose share is short gets its first element twice.
 */
export function shard<T extends tf.TensorContainer>(comm: Communicator, data: Dataset<T>): Dataset<T>;
export function shard<T extends tf.Tensor>(comm: Communicator, data: T): T;
export function shard(comm: Communicator, data: Dataset<tf.TensorContainer> | tf.Tensor): unknown {
  check('shard: comm', comm, COMMUNICATOR);
  if (data instanceof tf.Tensor && data.rank > 0) return shardRows(comm, data);
  if (!(data instanceof tf.data.Dataset))
    throw badArgument(mustBe('shard: data', data, 'a dataset or a tensor with rows'));
  if (comm.size > 1 && isShuffledWithoutSeed(data))
    throw badArgument(
      `shard: the dataset was shuffled with no seed, so each rank has another order. ${SHUFFLE_ADVICE}`,
    );
  let passes = 0;
  const pass = (): AsyncGenerator<tf.TensorContainer> =>
    deal(comm, data, passes++ === 0 ? new RowDigests() : undefined);
  // `generator` awaits each `next`, though its type does not say so.
  const dealt = tf.data.generator(pass as unknown as () => Iterator<tf.TensorContainer>);
  return Object.assign(dealt, { size: data.size === null ? null : shareOf(comm, data.size) });
}
