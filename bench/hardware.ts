// How near is the model to real clusters? `npm run bench:hardware -- DIR [PART...]`, where DIR holds their logs, and an
// index.json that gives each `file` its `cluster`. Every error is that of the predictor behind `hccl plan`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readLog } from '@hccl/model';
import { digits, printTable, runParts, verdict } from './common.js';
import { groupBy, mean } from '@hccl/base';
import { serversOf, shapeOf } from '@hccl/cluster';
import { loadFabric } from '@hccl/fabric';
import { calibrate, compareSweeps } from '@hccl/planner/calibration';
import { Catalog } from '@hccl/schedule';

const [directory] = process.argv.splice(2, 1);
if (!directory) throw new Error('give the folder of logs: npm run bench:hardware -- DIR');

const catalog = new Catalog();
const sweeps = JSON.parse(readFileSync(join(directory, 'index.json'), 'utf8')).flatMap(({ file, cluster }) =>
  readLog(join(directory, file), (note) => console.error(note)).map((sweep) => ({ ...sweep, name: file, cluster })),
);
const clusters = groupBy(sweeps, ({ cluster }) => cluster);
const serverCountOf = ({ topology }) => serversOf(topology).length;
const describe = ({ cluster, operation, topology }) => `${cluster} ${operation} ${shapeOf(topology)}`;

const fit = (some, omitted) => calibrate(some, undefined, catalog, omitted);
const errorOn = (fabric, some) => compareSweeps(fabric, some, catalog).errorPercent;
const errorFrom = ({ known, unknown }, omitted) => errorOn(fit(known, omitted).fabric, unknown);

function report(title, rows, aim) {
  console.log(`\n${title}`);
  printTable(
    ['case', 'error (%)'],
    rows.map(([name, error]) => [name, digits(error)]),
  );
  const error = mean(rows.map((row) => row[1]));
  console.log(`mean (%): ${aim ? verdict(error, aim) : digits(error)}`);
}

function own() {
  const files = groupBy(sweeps, ({ name }) => name);
  report(
    'A log, after calibrating on it',
    files.map((some) => [some[0].name, fit(some).errorPercent]),
    12,
  );
}

function cluster() {
  const rows = clusters
    .filter(({ length }) => length > 1)
    .map((some) => {
      const start = performance.now();
      const { errorPercent } = fit(some);
      return [
        `${some[0].cluster}: ${some.length} tables, in ${digits((performance.now() - start) / 1000)} s`,
        errorPercent,
      ];
    });
  report('All logs of one cluster, from one fit', rows, 22);
}

/** An A3's collectives have constants of their own, which its preset would give away. So this is of GPUs only. */
const scatterCases = () =>
  sweeps
    .filter(({ operation, vendor }) => operation === 'reduceScatter' && vendor === 'nccl')
    .map((sweep) => ({
      name: describe(sweep),
      known: sweeps.filter(
        (other) =>
          describe({ ...other, operation: 'reduceScatter' }) === describe(sweep) && other.operation === 'allGather',
      ),
      unknown: [sweep],
    }));

/** Each sweep from the others of its collective that differ from it only in `varied`, where there are two or more. */
function leavingOneOut(varied, fixed) {
  const families = groupBy(
    sweeps.filter(({ vendor }) => vendor === 'nccl'),
    (sweep) => `${sweep.cluster} ${sweep.operation} ${fixed(sweep)}`,
  );
  return families
    .filter((family) => new Set(family.map(varied)).size > 2)
    .flatMap((family) =>
      family.map((sweep) => ({
        name: describe(sweep),
        known: family.filter((other) => other !== sweep),
        unknown: [sweep],
      })),
    );
}

const devicesOf = (sweep) => sweep.topology.length / serverCountOf(sweep);
const nodeCases = () => leavingOneOut(serverCountOf, devicesOf);
const deviceCases = () =>
  leavingOneOut(devicesOf, serverCountOf).filter(({ unknown }) => unknown[0].operation !== 'sendRecv');
const rowsOf = (cases, omitted) => cases.map((each) => [each.name, errorFrom(each, omitted)]);

/** Each shape across servers from each other one alone, which is the most that users will ask of a fit. */
const pairCases = () =>
  groupBy(
    sweeps.filter((sweep) => sweep.vendor === 'nccl' && serverCountOf(sweep) > 1),
    (sweep) => `${sweep.cluster} ${sweep.operation} ${devicesOf(sweep)}`,
  ).flatMap((family) =>
    family.flatMap((from) =>
      family
        .filter((to) => to !== from)
        .map((to) => ({ name: `${describe(to)}, from ${shapeOf(from.topology)}`, known: [from], unknown: [to] })),
    ),
  );

function presets() {
  const ascend = ['a3', 'a2'].map((name) => [loadFabric(name), sweeps.filter((sweep) => sweep.cluster === name)]);
  for (const [fabric, some] of ascend)
    console.log(`library on ${fabric.name} (%): ${verdict(errorOn(fabric, some), 20)}`);
  const unfitted = ({ intraServer, interServer, library }) => {
    const stated = ({ link, bandwidthGBps }) => ({ link, bandwidthGBps, latencyUs: 5 });
    const { wiring, onePort } = intraServer;
    return loadFabric({
      library,
      intraServer: { ...stated(intraServer), wiring, ...(onePort && { onePort }) },
      interServer: stated(interServer),
    });
  };
  report(
    'From rates alone, with 5 µs of latency',
    ascend.map(([fabric, some]) => [fabric.name, errorOn(unfitted(fabric), some)]),
  );
}

/** What each term is worth, on logs that the fit has not seen. */
function terms() {
  const cases = [
    ...nodeCases(),
    ...pairCases(),
    ...deviceCases().filter(({ unknown }) => serverCountOf(unknown[0]) === 1),
  ];
  const rows = [undefined, 'callUs', 'stepUs', 'peerUs', 'regimes'].map((omitted) => [
    omitted ?? 'nothing',
    digits(mean(rowsOf(cases, omitted).map((row) => row[1]))),
  ]);
  printTable(['left out', `error over ${cases.length} unseen logs (%)`], rows);
}

await runParts({
  own,
  cluster,
  scatter: () => report('Reduce-scatter, from all-gather', rowsOf(scatterCases()), 10),
  nodes: () => report('Another node count, from two others', rowsOf(nodeCases()), 30),
  devices: () => report('Another number of devices in a node, from the others', rowsOf(deviceCases())),
  pairs: () => report('Another node count, from one', rowsOf(pairCases())),
  presets,
  terms,
});
