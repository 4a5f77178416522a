// Finds the likeliest point, given some errors and a standard normal prior, by damped Gauss-Newton steps. Large errors
// count by their size and not by its square, so that one odd row does not bend a fit.
import { CholeskyDecomposition, Matrix } from 'ml-matrix';
import { sum } from '@hccl/base';

export interface Residual {
  error: number;
  weight: number;
  /** Its derivative by each coordinate. */
  gradient(): number[];
}

export interface Solution {
  point: number[];
  /** The weighted sum of the errors' sizes. */
  misfit: number;
  /** Less the logarithm of its likelihood. */
  loss: number;
}

/** Errors below this count by their square. */
const SMOOTH_ERROR = 0.03;
/** An error of this size is as unlikely as a coordinate of 1.4. Repeated runs on hardware differ by about as much. */
const NOISE = 0.07;
const MAX_ITERATIONS = 60;
const DAMPING = { first: 1, up: 5, down: 4, most: 1e6 };
const LEAST_GAIN = 1e-4;

export function solve(start: number[], residualsAt: (point: number[]) => Residual[]): Solution {
  function evaluate(point: number[]): Solution & { residuals: Residual[] } {
    const residuals = residualsAt(point);
    const smoothed = sum(
      residuals.map(({ error, weight }) => weight * (Math.hypot(error, SMOOTH_ERROR) - SMOOTH_ERROR)),
    );
    const misfit = sum(residuals.map(({ error, weight }) => weight * Math.abs(error)));
    return { point, residuals, misfit, loss: smoothed / NOISE + sum(point.map((x) => x * x)) / 2 };
  }

  const dimensions = start.length;
  let best = evaluate(start);
  let damping = DAMPING.first;
  for (let iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
    const { point, residuals, loss } = best;
    const scales = residuals.map(({ error, weight }) => weight / Math.hypot(error, SMOOTH_ERROR) / NOISE);
    const jacobian = new Matrix(residuals.map((each) => each.gradient())).transpose();
    const curvature = jacobian.mmulByTranspose(scales);
    const slope = jacobian
      .mmul(Matrix.columnVector(residuals.map(({ error }, i) => scales[i] * error)))
      .add(Matrix.columnVector(point));
    for (; best.loss === loss && damping < DAMPING.most; damping *= DAMPING.up) {
      const damped = Matrix.eye(dimensions, dimensions, 1 + damping).add(curvature);
      const step = new CholeskyDecomposition(damped).solve(slope);
      const next = evaluate(point.map((x, i) => x - step.get(i, 0)));
      if (next.loss < loss) best = next;
    }
    damping /= DAMPING.up * DAMPING.down;
    if (loss - best.loss <= LEAST_GAIN * (1 + loss)) break;
  }
  return best;
}
