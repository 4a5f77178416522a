// Gives every rank the variables of one.
import * as tf from '@tensorflow/tfjs';
import { badArgument, bytesIn, check, checkOptions, KIB, rule } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import { agreeOn, COMMUNICATOR } from './checks.js';

type Variables = tf.LayersModel | readonly (tf.Variable | tf.LayerVariable)[];

const OPTIONS = new Set(['root']);
const VARIABLES = rule<Variables>(
  'a layers model or a list of variables',
  (value) =>
    value instanceof tf.LayersModel ||
    (Array.isArray(value) && value.every((each) => each instanceof tf.Variable || each instanceof tf.LayerVariable)),
);
const DIFFERENT_VARIABLES =
  "broadcastVariables: the ranks' variables differ in number, shape or dtype. All must build the same model";

/** Small variables share a call, up to this many elements. */
const BUCKET_LENGTH = 64 * KIB;

function inBuckets(variables: tf.Variable[]): tf.Variable[][] {
  const buckets: tf.Variable[][] = [];
  let length = Infinity;
  for (const variable of variables) {
    length += variable.size;
    if (length <= BUCKET_LENGTH) buckets.at(-1)!.push(variable);
    else {
      buckets.push([variable]);
      length = variable.size;
    }
  }
  return buckets;
}

/** It blocks. */
function broadcastTogether(comm: Communicator, variables: tf.Variable[], options: { root?: number }): void {
  const values = variables.map((variable) => variable.dataSync().slice());
  const parts = values.map(bytesIn);
  const joined = parts.length > 1 ? Buffer.concat(parts) : parts[0];
  void comm.broadcast(joined, options);
  comm.stream.synchronizeSync();
  let at = 0;
  if (parts.length > 1) for (const part of parts) part.set(joined.subarray(at, (at += part.length)));
  tf.tidy(() =>
    variables.forEach((variable, i) => variable.assign(tf.tensor(values[i], variable.shape, variable.dtype))),
  );
}

/** A model's variables include those that are not trained, such as the statistics of batch normalisation. It
 * blocks, so a program that forgets to await it still trains from equal weights. */
export async function broadcastVariables(
  comm: Communicator,
  model: Variables,
  options: { root?: number } = {},
): Promise<void> {
  check('broadcastVariables: comm', comm, COMMUNICATOR);
  check('broadcastVariables: model', model, VARIABLES);
  checkOptions(options, OPTIONS, 'broadcastVariables');
  // A layer's `read` gives its variable itself.
  const variables = (model instanceof tf.LayersModel ? model.weights : model).map((each) =>
    each instanceof tf.LayerVariable ? (each.read() as tf.Variable) : each,
  );
  const layout = variables.map(({ dtype, shape }) => [dtype, shape]);
  if (!agreeOn(comm, [layout])[0]) throw badArgument(DIFFERENT_VARIABLES);
  const text = variables.find(({ dtype }) => dtype === 'string');
  if (text) throw badArgument(`broadcastVariables: ${text.name} holds strings, and only numbers can be broadcast`);
  for (const bucket of inBuckets(variables)) broadcastTogether(comm, bucket, options);
}
