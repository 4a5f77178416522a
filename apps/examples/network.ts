// A small tanh network that learns y = x₀·x₁, for the examples that train.
import { entry, matrix, multiply } from './data.ts';

const WIDTHS = [3, 16, 16, 1];
export const SAMPLES = 96;
export const RATE = 0.1;

export const initialWeights = (): Float64Array[] =>
  WIDTHS.slice(1).map((width, layer) => matrix(layer + 2, WIDTHS[layer], width).map((w) => w / 2));

const transpose = (a: Float64Array, columns: number): Float64Array =>
  a.map((_, i) => a[(i % (a.length / columns)) * columns + Math.floor(i / (a.length / columns))]);

/**
 * This rank's share of the mean squared error, from every `size`th sample. Its share of each layer's gradient goes to
 * `onGradient` as soon as it is known, last layer first.
 */
export function backpropagate(
  weights: Float64Array[],
  rank: number,
  size: number,
  onGradient: (layer: number, gradient: Float64Array) => void,
): number {
  const samples = [...Array(SAMPLES).keys()].filter((sample) => sample % size === rank);
  const inputs = samples.map((sample) => [entry(0, sample, 0), entry(0, sample, 1), 1]);
  const activations: Float64Array[] = [Float64Array.from(inputs.flat())];
  weights.forEach((w, layer) => {
    const sums = multiply(activations[layer], w, WIDTHS[layer]);
    activations.push(layer < weights.length - 1 ? sums.map(Math.tanh) : sums);
  });
  const errors = activations.pop()!.map((y, i) => y - inputs[i][0] * inputs[i][1]);
  let delta: Float64Array = errors.map((error) => (2 * error) / SAMPLES);
  for (let layer = weights.length - 1; layer >= 0; layer--) {
    const input = activations[layer];
    onGradient(layer, multiply(transpose(input, WIDTHS[layer]), delta, samples.length));
    delta = multiply(delta, transpose(weights[layer], WIDTHS[layer + 1]), WIDTHS[layer + 1]).map(
      (d, i) => d * (1 - input[i] ** 2),
    );
  }
  return errors.reduce((sum, error) => sum + error ** 2 / SAMPLES, 0);
}
