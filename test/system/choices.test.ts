// The automatic choice, against a simulation of every algorithm and composition.
import { expect, test } from 'vitest';
import { median, MIB } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import { ClusterModel, lowerBoundUs, problemOfBytes } from '@hccl/planner';
import { Catalog, offers, PATTERNS } from '@hccl/schedule';
import { classOf } from '../../packages/planner/src/call-costs.js';
import { simulateRound } from '../../packages/planner/src/simulator.js';

const catalog = new Catalog();
const FLAT = catalog.flatNames;
const PAIRS = FLAT.flatMap((inner) => FLAT.map((outer) => catalog.get(`${inner}+${outer}`)));
const problem = (collective, shape, bytes) => problemOfBytes(collective, parseShape(shape), bytes, 4, 0);

test('auto is near the best, the estimate near the simulator, and nothing beats the lower bound', () => {
  const ratios = [];
  for (const given of ['a2', { extends: 'a2', intraServer: { wiring: 'switch' } }]) {
    for (const shape of ['1x8', '2x4', '3x2', '5x1']) {
      for (const each of PATTERNS.flatMap((pattern) =>
        [1024, MIB, 4 * MIB].map((bytes) => problem(pattern, shape, bytes)),
      )) {
        const whole = networkOf(loadFabric(given), each.topology);
        const fabric = whole.forCall(classOf(each));
        const model = new ClusterModel({ network: whole, catalog, topology: each.topology });
        const ranking = model.selector.rank(model.callBy(undefined, each));
        const times = ranking.map((algorithm) => [
          simulateRound(algorithm, each, fabric),
          model.predictor.roundOf(algorithm, each).estimate(fabric).optimisticMs,
        ]);
        const unlisted = shape.startsWith('1x')
          ? []
          : PAIRS.filter((pair) => offers(pair, each.collective, each.topology));
        const best = Math.min(
          ...times.map(([simulated]) => simulated),
          ...unlisted.map((pair) => simulateRound(pair, each, fabric)),
        );
        const where = `${each.collective} ${shape} ${each.counts}`;
        expect(simulateRound(ranking[0], each, fabric) / best, where).toBeLessThan(1.03);
        expect(lowerBoundUs(each, whole) / 1000 - fabric.callMs, where).toBeLessThanOrEqual(best * (1 + 1e-9));
        ratios.push(...times.map(([simulated, estimated]) => Math.max(simulated / estimated, estimated / simulated)));
      }
    }
  }
  expect(median(ratios)).toBeLessThan(1.1);
});
