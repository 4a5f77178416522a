// Writes fitted parameters into a fabric. The large calls of all logs together give the figures of its levels, and all
// else becomes regimes.
import { type CallClass, type Fabric, figuresIn, type Level, type LevelName, type Regime } from '@hccl/fabric';
import type { SizeFits } from './cliffs.js';
import type { RegimeFit } from './fit.js';
import { CALL_INDEX, figuresOf, rounded } from './parameters.js';

/** The fit of one collective, on some clusters or on all. */
export interface GroupFit extends SizeFits {
  matches: Pick<Regime, 'collectives' | 'servers' | 'upToRanks'>;
}

const EFFICIENCY_STEPS = 10_000;

/** The base's regimes that still hold: those of other collectives, and those for calls smaller than any that was measured. */
function inheritedRegimes({ regimes }: Fabric, measured: CallClass[]): Record<'smaller' | 'other', Regime[]> {
  const narrowed = (holds: (calls: CallClass[], regime: Regime) => boolean): Regime[] =>
    regimes.flatMap((regime) => {
      const holdsFor = (name: string): boolean =>
        holds(
          measured.filter((call) => call.name === name),
          regime,
        );
      const collectives = regime.collectives?.filter(holdsFor) ?? [];
      return collectives.length > 0 ? { ...regime, collectives } : [];
    });
  return {
    smaller: narrowed(
      (calls, { upToBytesPerRank = Infinity }) =>
        calls.length > 0 && calls.every(({ bytesPerRank }) => bytesPerRank > upToBytesPerRank),
    ),
    other: narrowed((calls) => calls.length === 0),
  };
}

/** `levels` are those that the logs have crossed. The others keep the base's figures. */
export function fittedFabric(
  base: Fabric,
  levels: LevelName[],
  pooled: SizeFits,
  groups: GroupFit[],
  measured: CallClass[],
): Fabric {
  const usual = pooled.large.parameters;
  const inOneServer = levels.filter((level) => level === 'intraServer' || level === 'interGroup');
  const levelOf = (level: LevelName): Level => ({ ...base[level]!, rampBytes: undefined, ...figuresOf(usual, level) });
  const fitted: Fabric = { ...base, ...Object.fromEntries(levels.map((level) => [level, levelOf(level)])) };
  // Rounding must not take a rate past the line's.
  const efficiencyOf = (level: LevelName, bandwidthGBps: number): number => {
    const efficiency = Math.min(bandwidthGBps, base.lineRates?.[level] ?? Infinity) / fitted[level]!.bandwidthGBps;
    return Math.max(1, Math.floor(efficiency * EFFICIENCY_STEPS)) / EFFICIENCY_STEPS;
  };
  const regimeOf = ({ parameters, ncclAlgo }: RegimeFit, matches: Regime): Regime => ({
    ...matches,
    callUs: rounded(parameters[CALL_INDEX]),
    ...(ncclAlgo !== pooled.large.ncclAlgo && { ncclAlgo }),
    ...Object.fromEntries(
      (matches.servers === 'one' ? inOneServer : levels).map((level) => {
        const { bandwidthGBps, ...costs } = figuresOf(parameters, level);
        return [level, { efficiency: efficiencyOf(level, bandwidthGBps), ...costs }];
      }),
    ),
  });
  const smallRegimeOf = ({ small }: SizeFits, matches: Regime): Regime[] =>
    small ? [regimeOf(small, { ...matches, upToBytesPerRank: small.upToBytesPerRank })] : [];
  const withinLineRates = (regime: Regime): Regime => {
    const capped = levels.flatMap((level) => {
      const efficiency = efficiencyOf(level, figuresIn(fitted, regime, level).bandwidthGBps);
      return regime[level] ? [[level, { ...regime[level], efficiency }]] : [];
    });
    return { ...regime, ...Object.fromEntries(capped) };
  };
  const { smaller, other } = inheritedRegimes(base, measured);
  return {
    ...fitted,
    callUs: rounded(usual[CALL_INDEX]),
    ncclAlgo: base.library === 'nccl' ? pooled.large.ncclAlgo : undefined,
    regimes: [
      ...smaller.map(withinLineRates),
      ...groups.flatMap((group) => [...smallRegimeOf(group, group.matches), regimeOf(group.large, group.matches)]),
      ...other.map(withinLineRates),
      ...smallRegimeOf(pooled, {}),
    ],
    fittedOnly: undefined,
    isAltered: false,
  };
}
