// Gives every rank the variables of one.
import * as tf from '@tensorflow/tfjs';
import { badArgument, check, checkOptions, rule } from '@hccl/base';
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
  for (const variable of variables) {
    const values = variable.dataSync().slice();
    void comm.broadcast(values, options);
    comm.stream.synchronizeSync();
    tf.tidy(() => variable.assign(tf.tensor(values, variable.shape, variable.dtype)));
  }
}
