// One training step of a transformer, as a workload.
import { Source } from '@hccl/files';
import { range } from '@hccl/base';
import { Grid } from '../grid.js';
import { interleave } from '../interleave.js';
import { checkWorkload } from '../workload-checks.js';
import type { Workload } from '../workload.js';
import type { Transformer } from './models.js';
import { expertShares, routedBytes, Stage } from './stage.js';
import { assumptionsOf, checkTraining, type Training } from './training.js';

function routingMatrices(model: Transformer, training: Training): Workload['matrices'] {
  if (training.hotExpert === 1) return new Map();
  const bytes = expertShares(model, training).map((share) => Math.round(share * routedBytes(model, training)));
  return new Map([
    ['dispatch', bytes.map(() => bytes)],
    ['combine', bytes.map((own) => bytes.map(() => own))],
  ]);
}

export function trainingStep(model: Transformer, training: Training): Workload {
  checkTraining(model, training);
  const source = new Source('the training step');
  const grid = new Grid(training, training.order);
  const programs = range(training.pp).map((index) => new Stage(model, training, grid, index).step());
  return checkWorkload(source, {
    ranks: grid.size,
    assumptions: assumptionsOf(model, training),
    groups: grid.groups,
    matrices: routingMatrices(model, training),
    pairs: grid.pairs,
    entries: interleave(source, programs),
  });
}
