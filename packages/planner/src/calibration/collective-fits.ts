// Fits each collective by itself, with the fit of all logs together as its prior. A library has other code for one server
// than for several, and may have other code again for a few devices, so those are fitted apart too.
import { ascending, groupBy, sum } from '@hccl/base';
import type { Fitter, SizeFits } from './cliffs.js';
import { bestOf, type Scored, weightOf } from './fit.js';
import type { GroupFit } from './fitted-fabric.js';
import type { Observation } from './observations.js';

/** Calls on few devices get parameters of their own only if that takes this much off the mean error. */
const MIN_GAIN_FROM_SPLIT = 0.04;

type ScoredGroup = Scored<GroupFit>;

/** Parts the observations by their number of ranks, for as long as that pays. `together` is their fit as one. */
function splitByRanks(fitter: Fitter, observations: Observation[], together: ScoredGroup): ScoredGroup[] {
  const { matches } = together;
  const worthwhile = together.misfit - MIN_GAIN_FROM_SPLIT * weightOf(observations);
  const counts = ascending(new Set(observations.map(({ call }) => call.ranks)));
  if (worthwhile <= 0 || counts.length === 1) return [together];
  const splits = counts.slice(1).map((count, i) => {
    const upToRanks = Math.floor(Math.sqrt(count * counts[i]));
    const sides = [true, false].map((isFew) => {
      const some = observations.filter(({ call }) => call.ranks <= upToRanks === isFew);
      return { some, fit: { ...fitter.fit(some, together), matches: isFew ? { ...matches, upToRanks } : matches } };
    });
    return { sides, loss: sum(sides.map(({ fit }) => fit.misfit)) };
  });
  const { sides, loss } = bestOf(splits);
  return loss < worthwhile ? sides.flatMap(({ some, fit }) => splitByRanks(fitter, some, fit)) : [together];
}

/** In the order in which they must be matched. */
export function fitCollectives(fitter: Fitter, observations: Observation[], pooled: SizeFits): GroupFit[] {
  return groupBy(observations, ({ call }) => call.name).flatMap((all) => {
    const collectives = [all[0].call.name];
    const [inside, across] = [false, true].map((spansServers) =>
      all.filter(({ call }) => call.spansServers === spansServers),
    );
    const fitInside = (matches: GroupFit['matches']): ScoredGroup[] =>
      splitByRanks(fitter, inside, { ...fitter.fit(inside, pooled), matches });
    if (across.length === 0) return fitInside({ collectives });
    const ofOne = inside.length > 0 ? fitInside({ collectives, servers: 'one' }) : [];
    const ofSeveral = fitter.fit(across, ofOne.at(-1) ?? pooled);
    return [...ofOne, { ...ofSeveral, matches: { collectives } }];
  });
}
