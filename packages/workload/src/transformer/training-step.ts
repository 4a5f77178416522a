// One training step of a transformer, as a workload.
import { Source } from '@hccl/files';
import { range } from '@hccl/base';
import { interleave } from '../interleave.js';
import { checkWorkload } from '../workload-checks.js';
import type { Workload } from '../workload.js';
import type { Transformer } from './models.js';
import { expertShares, routedBytes, Stage, type StepContext } from './stage.js';
import { assumptionsOf, checkTraining, gridOf, type Training } from './training.js';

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
  const context: StepContext = { model, training, grid: gridOf(training), groups: new Map() };
  const stages = range(training.pp).map((index) => new Stage(context, index));
  for (const stage of stages) stage.addStep();
  return checkWorkload(source, {
    ranks: context.grid.size,
    assumptions: assumptionsOf(model, training),
    groups: context.groups,
    matrices: routingMatrices(model, training),
    ops: interleave(
      source,
      stages.map(({ program }) => program),
    ),
  });
}
