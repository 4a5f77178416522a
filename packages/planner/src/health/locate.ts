// Works out where a fault is, from which runs show it and which do not.
import { getOrInsert, groupBy, largest, unique } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import type { LevelName } from '@hccl/fabric';
import type { Sweep } from '../logs/sweep.js';

/** One sweep, as evidence for or against one symptom. */
export interface Trial {
  sweep: Sweep;
  /** Empty if the log does not tell its servers apart. */
  hosts: string[];
  /** Those that it crosses, innermost first. */
  levels: LevelName[];
  isBad: boolean;
  /** 1 for a symptom that is not one of speed. */
  slowdown: number;
}

/**
 * `servers`: in the named servers. `path`: between servers that are fine with others. `everywhere`: in all runs, which
 * have no server in common. `unknown`: the logs cannot tell.
 */
export type Place = 'servers' | 'path' | 'everywhere' | 'unknown';

export interface Fault {
  place: Place;
  /** The bad trials that it accounts for. */
  trials: Trial[];
  servers: string[];
  /** Where the place is unknown, the hosts that may be at fault. */
  suspects: string[];
  /** Of a path, the groups of hosts that are fine among themselves. */
  between: string[][];
  /** Where a doubt remains, other hosts that are fine in runs like these. */
  healthy: string[];
}

/** A host that is bad with this many partners, and with most of its partners, is at fault though some runs pass. */
const MANY_PARTNERS = 3;
/** If this many servers are bad by themselves, and none is good, they are likelier to share one fault. */
const MANY_HOSTS = 3;

export const hostsIn = (trials: Trial[]): string[] => unique(trials.flatMap(({ hosts }) => hosts)).sort();
const keyOf = ({ hosts }: Trial): string => hosts.toSorted().join('\n');
const devicesOf = ({ sweep }: Trial): number => largest(serversOf(sweep.topology).map(({ length }) => length));

const faultOf = (place: Place, trials: Trial[], more: Partial<Fault> = {}): Fault => ({
  place,
  trials,
  servers: [],
  suspects: [],
  between: [],
  healthy: [],
  ...more,
});

/** Gives each host the list of all that some chain of these sets joins it to. */
function joined(sets: string[][]): (host: string) => string[] {
  const groups = new Map<string, string[]>();
  const groupOf = (host: string): string[] => getOrInsert(groups, host, () => [host]);
  for (const set of sets) {
    const [longest, ...others] = unique(set.map(groupOf)).sort((a, b) => b.length - a.length);
    for (const host of others.flat()) {
      longest.push(host);
      groups.set(host, longest);
    }
  }
  return groupOf;
}

/**
 * Gives the good trials that would have shown the fault of a bad one, had their hosts had it. A run on fewer devices may
 * miss a slow NIC, and so may another collective, above all sendrecv, which crosses only two.
 */
export function witnessesAmong(trials: Trial[]): (bad: Trial) => Trial[] {
  const good = trials.filter(({ isBad }) => !isBad).map((trial) => ({ trial, devices: devicesOf(trial) }));
  return (bad) => {
    const devices = devicesOf(bad);
    const { operation } = bad.sweep;
    const wide = good.filter((each) => each.devices >= devices).map(({ trial }) => trial);
    const same = wide.filter(({ sweep }) => sweep.operation === operation);
    const others = (): Trial[] =>
      wide.filter(
        (trial) => trial.sweep.operation !== 'sendRecv' && (keyOf(trial) === '' || keyOf(trial) !== keyOf(bad)),
      );
    // A run that only just passes is nearer to the bad one than to health.
    return (same.length > 0 ? same : others()).filter(({ slowdown }) => slowdown ** 2 <= bad.slowdown);
  };
}

interface Case {
  trial: Trial;
  witnesses: Trial[];
  /** Its hosts that no witness clears. */
  suspects: string[];
}

const trialsOf = (cases: Case[]): Trial[] => cases.map(({ trial }) => trial);
const witnessesOf = (cases: Case[]): Trial[] => unique(cases.flatMap(({ witnesses }) => witnesses));
const countRuns = (trials: Trial[]): number => unique(trials.map(keyOf)).length;

/** Bad runs in which more than one host may be at fault. */
function locateOpen(open: Case[]): Fault[] {
  const common = (cases: Case[]): string[] =>
    cases[0].suspects.filter((host) => cases.every(({ suspects }) => suspects.includes(host)));
  if (open.length > 0 && witnessesOf(open).length === 0 && common(open).length === 0)
    return [faultOf('everywhere', trialsOf(open))];
  const groupOf = joined(open.map(({ suspects }) => suspects));
  return groupBy(open, ({ suspects }) => groupOf(suspects[0])).map((cases) => {
    const [shared, witnesses] = [common(cases), witnessesOf(cases)];
    if (shared.length === 1 && witnesses.length > 0) return faultOf('servers', trialsOf(cases), { servers: shared });
    const suspects = shared.length > 0 ? shared : groupOf(cases[0].suspects[0]);
    const healthy = hostsIn(witnesses).filter((host) => !suspects.includes(host));
    return faultOf('unknown', trialsOf(cases), { suspects: suspects.toSorted(), healthy });
  });
}

/** Bad runs whose hosts are all fine in some other run. */
function locateCleared(cleared: Case[]): Fault[] {
  const faults: Fault[] = [];
  const good = witnessesOf(cleared);
  const groupOf = joined(good.map(({ hosts }) => hosts));
  let rest = trialsOf(cleared);
  const take = (place: Place, trials: Trial[], more: Partial<Fault>): void => {
    faults.push(faultOf(place, trials, more));
    rest = rest.filter((trial) => !trials.includes(trial));
  };
  const crossing = rest.filter(({ hosts }) => unique(hosts.map(groupOf)).length > 1);
  if (countRuns(crossing) > 1)
    take('path', crossing, { between: unique(hostsIn(crossing).map(groupOf)).map((group) => group.toSorted()) });
  for (const host of hostsIn(rest)) {
    const [bad, fine] = [rest, good].map((trials) => trials.filter(({ hosts }) => hosts.includes(host)));
    if (countRuns(bad) >= MANY_PARTNERS && bad.length > fine.length) take('servers', bad, { servers: [host] });
  }
  const paths = groupBy(rest, keyOf).map((trials) => {
    const hosts = hostsIn(trials);
    return faultOf('path', trials, hosts.length === 2 ? { servers: hosts, between: hosts.map((host) => [host]) } : {});
  });
  return [...faults, ...paths];
}

function locateBetweenServers(bad: Trial[], trials: Trial[]): Fault[] {
  const witnessesFor = witnessesAmong(trials.filter(({ hosts }) => hosts.length > 0));
  const cases = bad.map((trial): Case => {
    const witnesses = witnessesFor(trial);
    const cleared = new Set(witnesses.flatMap(({ hosts }) => hosts));
    return { trial, witnesses, suspects: trial.hosts.filter((host) => !cleared.has(host)) };
  });
  const culprits = unique(cases.flatMap(({ suspects }) => (suspects.length === 1 ? suspects : []))).sort();
  const named = culprits.map((host) => {
    // A run with two culprits says how slow the worse one is, so it is left out.
    const own = bad.filter(({ hosts }) => hosts.includes(host));
    const alone = own.filter(({ hosts }) => hosts.every((each) => each === host || !culprits.includes(each)));
    // With one partner only, the path between the two may be at fault instead.
    const others = countRuns(own) === 1 ? hostsIn(witnessesFor(own[0])) : [];
    const healthy = others.filter((other) => !own[0].hosts.includes(other));
    return faultOf('servers', alone.length > 0 ? alone : own, { servers: [host], healthy });
  });
  const rest = cases.filter(({ trial }) => !trial.hosts.some((host) => culprits.includes(host)));
  return [
    ...named,
    ...locateOpen(rest.filter(({ suspects }) => suspects.length > 0)),
    ...locateCleared(rest.filter(({ suspects }) => suspects.length === 0)),
  ];
}

/** `trials` all have the same outermost level, and `bad` are those of them that are still to be accounted for. */
export function locate(bad: Trial[], trials: Trial[]): Fault[] {
  const withHosts = (test: (count: number) => boolean): Trial[] => bad.filter(({ hosts }) => test(hosts.length));
  const [nameless, alone, across] = [withHosts((n) => n === 0), withHosts((n) => n === 1), withHosts((n) => n > 1)];
  const isEverywhere = hostsIn(alone).length >= MANY_HOSTS && trials.every(({ isBad }) => isBad);
  const inServers = groupBy(alone, keyOf).map((some) => faultOf('servers', some, { servers: hostsIn(some) }));
  return [
    ...(isEverywhere ? [faultOf('everywhere', alone)] : inServers),
    ...locateBetweenServers(across, trials),
    ...(nameless.length > 0 ? [faultOf('unknown', nameless)] : []),
  ];
}
