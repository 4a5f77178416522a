import { expect, test } from 'vitest';
import { sum } from '@hccl/base';
import { formatWorkload, MODELS, participantsIn, trainingStep } from '@hccl/workload';
import { Grid } from '../../packages/workload/src/grid.js';
import { parametersOf } from '../../packages/workload/src/transformer/models.js';
import { Stage } from '../../packages/workload/src/transformer/stage.js';
import { stepOf, TRAINING } from '../support/workloads.js';

const bytesIn = ({ ops }, group) => sum(ops.filter((op) => op.group === group).map(({ bytes = 0 }) => bytes));

test.each([
  ['llama-7b', 6.74],
  ['llama2-70b', 69],
  ['llama3-8b', 8.03],
  ['llama3-70b', 70.6],
  ['llama3-405b', 406],
  ['gpt3-175b', 175],
  ['mixtral-8x7b', 46.7],
])('%s has its published %d billion parameters', (name, billions) =>
  expect(parametersOf(MODELS[name]) / 1e9 / billions).toBeCloseTo(1, 2),
);

test("Llama 7B has the bytes of AICB's file, given AICB's two matrices in each MLP and one embedding", () => {
  const training = { ...TRAINING, tp: 2, dp: 64 };
  const asAicb = trainingStep({ ...MODELS['llama-7b'], mlp: 'plain', head: 'tied' }, training);
  expect(bytesIn(asAicb, 'tp') / (130 * 2 ** 24)).toBeCloseTo(1, 3);
  expect(bytesIn(asAicb, 'dp') / (10_366_697_472 + 5_183_348_736)).toBeCloseTo(1, 2);
  // Half of the real model's weights, as fp32 gradients and then as bf16.
  expect(bytesIn(trainingStep(MODELS['llama-7b'], training), 'dp') / (6.738e9 * 3)).toBeCloseTo(1, 3);
});

test('on free links a pipeline takes its micro-batches and its bubble', () => {
  const model = { ...MODELS['llama-7b'], layers: 8, vocab: 1 };
  const free = { link: 'hccs', bandwidthGBps: 1e6, latencyUs: 0 };
  const workload = trainingStep(model, { ...TRAINING, pp: 4, microBatches: 6, tflops: 100 });
  const layerFlops = 6 * 2048 * (4 * 4096 ** 2 + 3 * 4096 * 11_008 + 2048 * 4096);
  const { ms } = stepOf(workload, { shape: '4x1', fabric: { intraServer: free, interServer: free } }, 'calls');
  expect(ms / (((6 + 4 - 1) * 2 * layerFlops) / 100e9)).toBeCloseTo(1, 3);
});

test('the order places the groups, and buckets are no larger than asked', () => {
  const { groups, ops } = trainingStep(MODELS['llama-7b'], {
    ...TRAINING,
    tp: 2,
    pp: 2,
    dp: 2,
    order: ['tp', 'pp', 'ep', 'dp'],
    bucketBytes: 1e9,
  });
  expect(groups.get('tp/1')).toEqual([
    [2, 3],
    [6, 7],
  ]);
  expect(groups.get('dp/0')).toEqual([
    [0, 4],
    [1, 5],
  ]);
  expect(ops.find((op) => op.send).send).toEqual([
    [0, 2],
    [1, 3],
    [4, 6],
    [5, 7],
  ]);
  // A quarter of 6.738e9 weights, at 4 bytes each.
  expect(
    ops
      .filter((op) => op.group === 'dp/0' && op.collective === 'reduceScatter')
      .map(({ bytes }) => Math.round(bytes / 1e7)),
  ).toEqual([100, 100, 100, 100, 100, 100, 74]);
});

test('a hot expert gets its share of the tokens and of the compute', () => {
  const { matrices, ops } = trainingStep(MODELS['mixtral-8x7b'], { ...TRAINING, dp: 8, ep: 8, hotExpert: 3 });
  const routed = 4096 * 4096 * 2 * 2;
  expect(matrices.get('dispatch')[5][0]).toBe((routed * 3) / 8);
  expect(sum(matrices.get('dispatch')[5]) / routed).toBeCloseTo(1, 6);
  expect(matrices.get('combine')[0][5]).toBe((routed * 3) / 8);
  const [hot, cool] = ['hot', 'cool'].map((group) => ops.find((op) => op.group === group).computeUs);
  expect(hot / cool).toBeCloseTo(3 / (5 / 7), 3);
});

test.each([
  [{ tp: 3 }, 'TP 3 does not divide the 32 heads'],
  [{ pp: 33 }, 'PP 33 is more than the 32 layers'],
  [{ dp: 2, ep: 2 }, 'EP 2 does not divide the 1 expert'],
  [{ microBatches: 1e6 }, 'would pass the limit of 20000000 ops'],
  [{ pp: 2, microBatches: 1e5 }, 'PP x micro-batches would pass the limit'],
  [{ dp: 2, bucketBytes: 1024 }, 'would pass the limit'],
])('%o is refused', (training, message) => {
  expect(() => trainingStep(MODELS['llama-7b'], { ...TRAINING, ...training })).toThrow(message);
});

test('activations and weights are bf16, and gradients fp32', () => {
  const { ops } = trainingStep(MODELS['llama-7b'], { ...TRAINING, tp: 2, dp: 2, sequenceParallel: true });
  const kinds = ops.filter((op) => op.collective).map((op) => `${op.collective} ${op.group} ${op.dtype}`);
  expect([...new Set(kinds)].sort()).toEqual([
    'allGather dp bf16',
    'allGather tp bf16',
    'allReduce tp fp32',
    'reduceScatter dp fp32',
    'reduceScatter tp bf16',
  ]);
});

test('a step of over a million ops is a file of kilobytes', () => {
  const workload = trainingStep(MODELS['llama2-70b'], {
    ...TRAINING,
    tp: 8,
    pp: 4,
    microBatches: 1024,
    sequenceParallel: true,
  });
  expect(workload.ops.length).toBeGreaterThan(1e6);
  expect(formatWorkload(workload).length).toBeLessThan(100_000);
});

/** Lists a rank's ops by stream, each with how many ops of every stream must end before it, directly or not. */
class History {
  streams = {};
  lasts = {};

  add({ id, after, stream, ...op }, queue, needs) {
    // A send is on a stream of its own in a workload, and on the main stream in its receiver's program.
    const name = String(op.send ?? queue);
    const clock = {};
    for (const each of [this.lasts[queue], this.lasts[name], ...needs])
      for (const key in each) clock[key] = Math.max(clock[key] ?? 0, each[key]);
    clock[name] = (this.streams[name] ??= []).push([op, { ...clock }]);
    return (this.lasts[queue] = this.lasts[name] = clock);
  }
}

test.each([
  ['llama-7b', { tp: 2, dp: 2, microBatches: 3 }],
  ['llama-7b', { pp: 4, microBatches: 2 }],
  ['gpt3-175b', { tp: 2, pp: 3, dp: 2, microBatches: 12, sequenceParallel: true, bucketBytes: 2 ** 30 }],
  ['mixtral-8x7b', { pp: 2, dp: 4, ep: 2, microBatches: 6, optimizer: 'replicated', bucketBytes: 2 ** 30 }],
])("each rank of %s runs its stage's program, and waits for the same, with %o", (name, given) => {
  const [model, training] = [
    { ...MODELS[name], layers: 7 },
    { ...TRAINING, ...given },
  ];
  const workload = trainingStep(model, training);
  const participantsOf = participantsIn(workload);
  const expand = (op) => (op.repeat ? Array(op.repeat).fill(op.ops.flatMap(expand)).flat() : [op]);
  for (let stage = 0; stage < training.pp; stage++) {
    const { actions, ranks } = new Stage(model, training, new Grid(training), stage).step();
    const [expected, actual, ends, byId] = [new History(), new History(), [], {}];
    for (const { op, stream, after } of actions) {
      const needs = after.map((index) => ends[index]);
      ends.push(
        expand(op)
          .map((each) => expected.add(each, stream, needs))
          .at(-1),
      );
    }
    for (const op of workload.ops) {
      const needs = (op.after ?? []).map((id) => byId[id]);
      byId[op.id] = participantsOf(op).includes(ranks.at(-1)) && actual.add(op, op.stream ?? 'main', needs);
    }
    expect(actual.streams).toEqual(expected.streams);
  }
});
