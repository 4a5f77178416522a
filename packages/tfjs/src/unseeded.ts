// A shuffle with no seed gives each rank another order, and shares that are dealt from those lose some elements and repeat
// others. A dataset does not say how it was made, so such shuffles, and all that is derived from them, are noted here.
import * as tf from '@tensorflow/tfjs';

type Dataset = tf.data.Dataset<tf.TensorContainer>;
type Derive = (this: Dataset, ...args: unknown[]) => Dataset;

const DERIVATIONS = [
  'batch',
  'concatenate',
  'filter',
  'map',
  'mapAsync',
  'prefetch',
  'repeat',
  'shuffle',
  'skip',
  'take',
];

const unseeded = new WeakSet<object>();

export const isShuffledWithoutSeed = (dataset: unknown): boolean => unseeded.has(dataset as object);

const methods = tf.data.Dataset.prototype as unknown as Record<string, Derive>;
for (const name of DERIVATIONS) {
  const derive = methods[name];
  methods[name] = function (...args): Dataset {
    const derived = derive.apply(this, args);
    if ((name === 'shuffle' && !args[1]) || [this, args[0]].some(isShuffledWithoutSeed)) unseeded.add(derived);
    return derived;
  };
}
