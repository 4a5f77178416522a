// `shard` needs the rows in one order on all ranks, and `tf.util.shuffle` or a seed of each rank's own breaks that. To
// compare them there would make `shard` a collective. So it keeps digests, and the optimizer's next step compares those.
import * as tf from '@tensorflow/tfjs';
import { hash32 } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';

const mix = (digest: number, word: number): number => {
  const product = Math.imul(digest ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
};

/** Of some data: one digest that ignores the order of its rows, and one that does not. */
export class RowDigests {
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

const sharded = new WeakMap<Communicator, { content: number; order: number }>();

export function noteSharded(comm: Communicator, { content, order }: RowDigests): void {
  const all = sharded.get(comm) ?? { content: 0, order: 0 };
  sharded.set(comm, { content: (all.content + content) | 0, order: (all.order + order) | 0 });
}

/** Ranks that agree on the first and not on the second have dealt the same rows from different orders. */
export function digestsOfSharded(comm: Communicator): [content: unknown, order: unknown] {
  const { content = 0, order = 0 } = sharded.get(comm) ?? {};
  return [content, order];
}
