// The fabric that a fit starts from.
import { badArgument, mean, show } from '@hccl/base';
import { type Fabric, loadFabric } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import type { Sweep } from '../logs/sweep.js';
import { bestOf } from './fit.js';
import { Subject } from './subject.js';

/** Each Ascend product's preset, with how far it is from the largest call of each sweep, as a logarithm. */
export function presetsFor(sweeps: Sweep[], catalog: Catalog): { fabric: Fabric; loss: number }[] {
  return ['a2', 'a3'].map(loadFabric).map((fabric) => {
    const gaps = sweeps.map((sweep) => {
      const point = sweep.points.at(-1)!;
      return Math.abs(Math.log(new Subject(sweep, fabric, catalog).predictedUs(point) / point.timeUs));
    });
    return { fabric, loss: mean(gaps) };
  });
}

function ofTheirLibrary(sweeps: Sweep[], given: Fabric | undefined, catalog: Catalog): Fabric {
  const [ofNccl, ofHccl] = ['nccl', 'hccl'].map((vendor) => sweeps.find((sweep) => sweep.vendor === vendor));
  if (ofNccl && ofHccl)
    throw badArgument(
      `${show(ofNccl.file)} is of NCCL and ${show(ofHccl.file)} of HCCL; calibrate each cluster by itself`,
    );
  if (given && !given.paced) throw badArgument('the fabric none paces nothing, so it cannot be the base of a fit');
  const namesNcclsRing = !given && !ofHccl && sweeps.some(({ algorithm }) => algorithm === 'multi-ring');
  if (ofNccl || namesNcclsRing) return { ...(given ?? loadFabric('gpu')), library: 'nccl' };
  if (!given) return bestOf(presetsFor(sweeps, catalog)).fabric;
  return { ...given, library: ofHccl && given.library === 'nccl' ? 'a2' : (given.library ?? 'a2') };
}

export function baseFor(
  sweeps: Sweep[],
  given: Fabric | undefined,
  catalog: Catalog,
  lineRate: number | undefined,
): Fabric {
  const base = ofTheirLibrary(sweeps, given, catalog);
  if (lineRate === undefined) return base;
  // The servers of an A3 pod are joined by HCCS, and only its pods by NICs.
  const level = base.interPod && base.interServer.link === base.intraServer.link ? 'interPod' : 'interServer';
  return {
    ...base,
    [level]: { ...base[level], bandwidthGBps: Math.min(lineRate, base[level]!.bandwidthGBps) },
    lineRates: { ...base.lineRates, [level]: lineRate },
  };
}
