// Says whether sweeps from a cluster are as a fabric expects them, and if not, where the fault is.
import { badArgument, groupBy, unique } from '@hccl/base';
import type { Fabric } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import type { Sweep } from '../logs/sweep.js';
import { type Band, bandsOf, isSlow, isSlowerThanFabric, isSlowerThanLike, excessOf } from './bands.js';
import { Expectation } from './expectation.js';
import { type Finding, findingsOf } from './findings.js';
import type { Trial } from './locate.js';
import { remarksOn } from './remarks.js';

export interface Health {
  findings: Finding[];
  /** The band of each sweep's largest calls. */
  largest: Band[];
  remarks: string[];
}

/** A sweep with no points stands for a run that failed. */
export function checkHealth(fabric: Fabric, sweeps: Sweep[], catalog: Catalog): Health {
  if (!fabric.paced) throw badArgument('the fabric none says nothing about hardware, so no log can be held against it');
  const expectation = new Expectation(fabric, catalog);
  const trialOf = (sweep: Sweep, isBad: boolean = false, slowdown: number = 1): Trial => {
    const { hosts = [], topology } = sweep;
    // Containers on different servers may all have one name.
    const named = unique(hosts).length === hosts.length ? hosts : [];
    return { sweep, hosts: named, levels: expectation.levelsOf(topology), isBad, slowdown };
  };

  function slowness(symptom: 'bandwidth' | 'latency', bands: Band[]): Finding[] {
    const againstAll = bands.map((band) => trialOf(band.sweep, isSlow(band), excessOf(band)));
    // Where all hosts are slow, one may still be slower than the rest.
    const amongSlow = bands
      .filter(isSlowerThanFabric)
      .map((band) => trialOf(band.sweep, isSlowerThanLike(band), band.ratio / (band.usual ?? band.ratio)));
    return [againstAll, amongSlow].flatMap((trials) => findingsOf(expectation, symptom, trials));
  }

  const timed = sweeps.filter(({ points }) => points.length > 0);
  const failed = sweeps.filter(({ points }) => points.length === 0);
  const bands = bandsOf(timed, expectation);
  const bySweep = groupBy(bands, ({ sweep }) => sweep);
  const largest = bySweep.map(([first]) => first);
  const smaller = bySweep.flatMap(([first, ...rest]) => {
    const judged = rest.filter(({ limit, usual }) => limit < Infinity || usual !== undefined);
    return isSlow(first) ? [] : (judged.find(isSlow) ?? judged.slice(0, 1));
  });
  // A run that failed may have printed some times first.
  const finished = timed.filter(({ file }) => !failed.some((run) => run.file === file));
  const all = [
    ...findingsOf(
      expectation,
      'wrongResults',
      timed.map((sweep) => trialOf(sweep, sweep.hasWrongResults)),
    ),
    ...findingsOf(expectation, 'failure', [
      ...failed.map((run) => trialOf(run, true)),
      ...finished.map((run) => trialOf(run)),
    ]),
    ...slowness('bandwidth', largest),
    ...slowness('latency', smaller),
  ];
  const findings = groupBy(all, ({ symptom, level, place, servers, suspects, between }) =>
    JSON.stringify([symptom, level, place, servers, suspects, between]),
  ).map(([first]) => first);
  return { findings, largest, remarks: remarksOn(expectation, bands) };
}
