// Writes fitted parameters into a fabric. The large calls of all logs together give the figures of its levels, and all
// else becomes regimes.
import type { CallName, Fabric, Level, LevelName, Regime, Startup } from '@hccl/fabric';
import { CALL_INDEX, indexOfTerm, usPerByteOf, type FitParameters } from './parameters.js';
import type { RegimeFit, TwoRegimes } from './fit.js';

/** The fit of one collective, on some clusters or on all. */
export interface GroupFit extends TwoRegimes {
  matches: Pick<Regime, 'collectives' | 'servers' | 'upToRanks'>;
}

const DIGITS = 4;
const rounded = (value: number): number => Number(value.toPrecision(DIGITS));

const startupOf = (parameters: FitParameters, level: LevelName): Startup => ({
  stepUs: rounded(parameters[indexOfTerm(level, 'stepUs')]),
  peerUs: rounded(parameters[indexOfTerm(level, 'peerUs')]),
});

const bandwidthOf = (parameters: FitParameters, level: LevelName): number =>
  usPerByteOf(parameters[indexOfTerm(level, 'usPerByte')]);

/** `levels` are those that the logs have crossed. The others keep the base's figures. */
export function fittedFabric(
  base: Fabric,
  levels: LevelName[],
  pooled: TwoRegimes,
  groups: GroupFit[],
  measured: CallName[],
): Fabric {
  const usual = pooled.large.parameters;
  const inOneServer = levels.filter((level) => level === 'intraServer' || level === 'interGroup');
  const regimeOf = ({ parameters, ncclAlgo }: RegimeFit, { servers }: Regime): Regime => ({
    callUs: rounded(parameters[CALL_INDEX]),
    ...(base.library === 'nccl' && servers !== 'one' && { ncclAlgo }),
    ...Object.fromEntries(
      (servers === 'one' ? inOneServer : levels).map((level) => {
        const efficiency = rounded(bandwidthOf(parameters, level) / bandwidthOf(usual, level));
        return [level, { efficiency, ...startupOf(parameters, level) }];
      }),
    ),
  });
  const smallRegimeOf = ({ upToBytesPerRank, small }: TwoRegimes, matches: Regime): Regime => ({
    ...matches,
    upToBytesPerRank,
    ...regimeOf(small, matches),
  });
  const inherited = base.regimes.flatMap((regime) => {
    const collectives = regime.collectives?.filter((name) => !measured.includes(name)) ?? [];
    return collectives.length > 0 ? { ...regime, collectives } : [];
  });
  // A log cannot tell a latency from the cost of a step, so the step's includes it.
  const levelOf = (level: LevelName): Level => ({
    ...base[level]!,
    bandwidthGBps: rounded(bandwidthOf(usual, level)),
    latencyUs: 0,
    rampBytes: undefined,
    ...startupOf(usual, level),
  });
  return {
    ...base,
    ...Object.fromEntries(levels.map((level) => [level, levelOf(level)])),
    callUs: rounded(usual[CALL_INDEX]),
    regimes: [
      ...groups.flatMap((group) => [
        smallRegimeOf(group, group.matches),
        { ...group.matches, ...regimeOf(group.large, group.matches) },
      ]),
      ...inherited,
      smallRegimeOf(pooled, {}),
      ...(pooled.large.ncclAlgo === 'tree' ? [{ ncclAlgo: 'tree' as const }] : []),
    ],
    fittedOnly: undefined,
    isAltered: false,
  };
}
