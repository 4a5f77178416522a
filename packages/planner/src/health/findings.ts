// Turns the trials of one symptom into findings. It goes from the innermost level outwards, since a fault inside a server
// also shows in every run that the server is part of.
import { median, unique } from '@hccl/base';
import { LEVEL_NAMES, type LevelName } from '@hccl/fabric';
import { largestCalls } from '../logs/largest-calls.js';
import { NOISE } from './bands.js';
import { type Expectation, predictAll } from './expectation.js';
import { type Fault, hostsIn, locate, type Place, type Trial, witnessesAmong } from './locate.js';
import { runsForHost, runsForLevel } from './next-runs.js';

/** `bandwidth`: a log's largest calls are slow. `latency`: only smaller ones are. */
export type Symptom = 'wrongResults' | 'failure' | 'bandwidth' | 'latency';

export interface Finding {
  symptom: Symptom;
  /** The outermost level that the logs cross. */
  level: LevelName;
  /** Levels inside it that the logs do not rule out. */
  otherLevels: LevelName[];
  place: Place;
  /** The hosts at fault, or the two ends of a bad path. */
  servers: string[];
  suspects: string[];
  between: string[][];
  /** Measured over expected time, or 1 if the symptom is not one of speed. */
  slowdown: number;
  /** The files that show it. */
  logs: string[];
  /** Command lines whose logs would tell the level or the host. */
  runs: string[];
}

const outermostOf = ({ levels }: Trial): LevelName => levels.at(-1)!;
const medianSlowdownOf = ({ trials }: Fault): number => median(trials.map(({ slowdown }) => slowdown));

/** Those of the bad trials that a fault on an inner level accounts for. */
function explainedBy(expectation: Expectation, symptom: Symptom, fault: Fault, bad: Trial[]): Trial[] {
  const [level, hosts, slowdown] = [outermostOf(fault.trials[0]), hostsIn(fault.trials), medianSlowdownOf(fault)];
  const touched = bad.filter(
    (trial) =>
      trial.levels.includes(level) &&
      (hosts.length === 0 || trial.hosts.length === 0 || trial.hosts.some((host) => hosts.includes(host))),
  );
  if (symptom !== 'bandwidth') return touched.filter((trial) => trial.slowdown <= slowdown);
  const sweeps = touched.map(({ sweep }) => ({ ...sweep, points: largestCalls(sweep.points) }));
  const [before, after] = [expectation.fabric, expectation.slowed(level, slowdown)].map((fabric) =>
    predictAll(fabric, sweeps, expectation.catalog),
  );
  return touched.filter((trial, i) => {
    const sweep = sweeps[i];
    const expected = median(sweep.points.map((point) => after(sweep, point) / before(sweep, point)));
    return trial.slowdown <= (1 + NOISE) * expected;
  });
}

/**
 * The hosts of a fault on which no run has stayed within an inner level. Undefined if such runs settle that level, by
 * passing or by showing a lesser fault of its own.
 */
function untestedHosts({ place, trials, servers, suspects }: Fault, inner: Trial[]): string[] | undefined {
  const tests = [...witnessesAmong(inner)(trials[0]), ...inner.filter(({ isBad }) => isBad)];
  const isTested = (host: string): boolean => tests.some(({ hosts }) => hosts.length === 0 || hosts.includes(host));
  const untested = [...servers, ...suspects].filter((host) => !isTested(host));
  return place === 'path' || (tests.length > 0 && untested.length === 0) ? undefined : untested;
}

export function findingsOf(expectation: Expectation, symptom: Symptom, trials: Trial[]): Finding[] {
  const on = (level: LevelName): Trial[] => trials.filter((trial) => outermostOf(trial) === level);
  let bad = trials.filter(({ isBad }) => isBad).sort((a, b) => b.slowdown - a.slowdown);
  return LEVEL_NAMES.flatMap((level) => {
    const faults = locate(
      bad.filter((trial) => outermostOf(trial) === level),
      on(level),
    );
    bad = bad.filter((trial) => outermostOf(trial) !== level);
    const explained = new Set(faults.flatMap((fault) => explainedBy(expectation, symptom, fault, bad)));
    bad = bad.filter((trial) => !explained.has(trial));
    return faults.map((fault): Finding => {
      const { place, servers, suspects, between } = fault;
      const isInAll = (inner: LevelName): boolean => fault.trials.every(({ levels }) => levels.includes(inner));
      const open = LEVEL_NAMES.filter((inner) => inner !== level && isInAll(inner)).flatMap((inner) => {
        const hosts = untestedHosts(fault, on(inner));
        return hosts ? { inner, runs: runsForLevel(expectation, fault, inner, hosts) } : [];
      });
      return {
        symptom,
        level,
        otherLevels: open.map(({ inner }) => inner),
        place,
        servers,
        suspects,
        between,
        slowdown: Number(medianSlowdownOf(fault).toFixed(2)),
        logs: unique(fault.trials.map(({ sweep }) => sweep.file)).sort(),
        runs: unique([...runsForHost(expectation, fault, hostsIn(trials)), ...open.flatMap(({ runs }) => runs)]),
      };
    });
  });
}
