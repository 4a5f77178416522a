// `shard` needs the rows in one order on all ranks, and `tf.util.shuffle` or a seed of each rank's own breaks that. To
// compare them there would make `shard` a collective. So it keeps digests, and the optimizer's next step compares those.
import * as tf from '@tensorflow/tfjs';
import { badArgument, hash32, range } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import { agreeOn, SHUFFLE_ADVICE } from './checks.js';

const mix = (digest: number, word: number): number => {
  const product = Math.imul(digest ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
};

/** Of some data: one digest that ignores the order of its rows, and one that does not. */
interface Digests {
  content: number;
  order: number;
}

export class RowDigests implements Digests {
  content = 0;
  order = 0;

  /** Takes a tensor, or an element of a dataset. It goes by rows, so that a batch counts as its elements do. */
  add(part: tf.TensorContainer): void {
    if (part instanceof tf.Tensor) this.addRows(part);
    else if (isContainer(part)) for (const each of Object.values(part)) this.add(each);
    else this.addRow(hash32(String(part)));
  }

  private addRows(tensor: tf.Tensor): void {
    if (tensor.dtype === 'string') return this.addRow(hash32(String(tensor.dataSync())));
    const values = tensor.dataSync();
    const words =
      values instanceof Float32Array ? new Int32Array(values.buffer, values.byteOffset, values.length) : values;
    const width = words.length / (tensor.shape[0] ?? 1);
    for (let start = 0; start < words.length; start += width) {
      let digest = 1;
      for (let i = start; i < start + width; i++) digest = mix(digest, words[i]);
      this.addRow(digest);
    }
  }

  private addRow(digest: number): void {
    this.content = (this.content + digest) | 0;
    this.order = mix(this.order, digest);
  }
}

/** A list of numbers is one value. */
export const isContainer = (part: tf.TensorContainer): part is tf.TensorContainerObject =>
  typeof part === 'object' &&
  part !== null &&
  !ArrayBuffer.isView(part) &&
  !(Array.isArray(part) && typeof part[0] === 'number');

/** Of the data that was sharded last, since a program may shard anew in every epoch. */
const MAX_KEPT = 32;

const DIFFERENT_ORDERS = `distributedOptimizer: the ranks gave shard the same rows in different orders, so some rows are never trained on. ${SHUFFLE_ADVICE}`;

/** Newest first. */
const sharded = new WeakMap<Communicator, { digests: Digests[]; isNew: boolean }>();

export function noteSharded(comm: Communicator, digests: Digests): void {
  const earlier = sharded.get(comm)?.digests ?? [];
  sharded.set(comm, { digests: [digests, ...earlier].slice(0, MAX_KEPT), isNew: true });
}

export const hasShardedSinceCheck = (comm: Communicator): boolean => sharded.get(comm)?.isNew ?? false;

/** For rows that two ranks both have. One may have gone on to a new order already, but not both. */
function differInOrder(own: Digests[], other: Digests[]): boolean {
  const lacksLatest = (one: number[], others: number[]): boolean => one.length > 0 && !others.includes(one[0]);
  return own.some(({ content }) => {
    const [a, b] = [own, other].map((all) => all.filter((each) => each.content === content).map(({ order }) => order));
    return lacksLatest(a, b) && lacksLatest(b, a);
  });
}

/** All ranks must call it, and all throw if two have dealt the same rows from different orders. It blocks. */
export function checkRowOrders(comm: Communicator): void {
  const digests = sharded.get(comm)?.digests ?? [];
  const width = 1 + 2 * MAX_KEPT;
  const [own, all] = [new Int32Array(width), new Int32Array(width * comm.size)];
  own.set([digests.length, ...digests.flatMap(({ content, order }) => [content, order])]);
  void comm.allGather(own, all);
  comm.stream.synchronizeSync();
  const digestsAt = (at: number): Digests[] =>
    range(all[at]).map((i) => ({ content: all[at + 1 + 2 * i], order: all[at + 2 + 2 * i] }));
  const agrees = range(comm.size).every((rank) => !differInOrder(digests, digestsAt(rank * width)));
  const [isUnanimous] = agreeOn(comm, [agrees]);
  const isSound = agrees && isUnanimous;
  sharded.set(comm, { digests: isSound ? digests : [], isNew: false });
  if (!isSound) throw badArgument(DIFFERENT_ORDERS);
}
