// The runs that would tell what the logs cannot: which level a fault is on, and which host has it.
import { range } from '@hccl/base';
import { parseShape, serversOf, type Topology } from '@hccl/cluster';
import type { LevelName } from '@hccl/fabric';
import { callNameOf } from '../call-costs.js';
import type { Sweep } from '../logs/sweep.js';
import { benchmarkCommand } from '../vendors/benchmark-command.js';
import type { Expectation } from './expectation.js';
import { type Fault, hostsIn } from './locate.js';

/** Stands for a host that no log names. */
export const OTHER_HOST = 'OTHER_HOST';
/** For a run that left no sizes to go by. */
const USUAL_BYTES = [2 ** 20, 2 ** 30];

/** The call of a sweep again, over the same sizes unless others are given, so that the two can be compared. */
export function commandLike(
  { fabric }: Expectation,
  { vendor, operation, points }: Sweep,
  topology: Topology,
  hosts: string[] | undefined,
  sizes: number[] = points.length > 0 ? [points[0].bytes, points.at(-1)!.bytes] : USUAL_BYTES,
): string {
  // The benchmarks print their sizes rounded down to whole blocks.
  const [minBytes, maxBytes] = sizes.map((bytes) => 2 ** Math.round(Math.log2(bytes)));
  return benchmarkCommand({
    vendor: vendor ?? (fabric.library === 'nccl' ? 'nccl' : 'hccl'),
    collective: callNameOf(operation),
    topology,
    hosts: hosts?.length ? hosts : undefined,
    minBytes,
    maxBytes,
  });
}

/** Cuts hosts in two in log₂ n ways, so that any two are apart in some cut. Only a bad host is then in no good half. */
function halvings(hosts: string[]): string[][] {
  // Neighbours get opposite codes, which keeps every cut even.
  const sideOf = (i: number, bit: number): number => (i ^ (bit === 0 ? 0 : i >> bit)) & 1;
  return range(Math.ceil(Math.log2(hosts.length))).flatMap((bit) =>
    [0, 1].map((side) => hosts.filter((_, i) => sideOf(i, bit) === side)),
  );
}

/** Sets of hosts whose runs would single out a bad one. `others` are all that the logs name. */
function setsToRun({ suspects, healthy, trials }: Fault, others: string[]): string[][] {
  if (suspects.length > 3) return halvings(suspects);
  if (suspects.length === 3) return suspects.map((left) => suspects.filter((host) => host !== left));
  const partners = [...healthy, ...hostsIn(trials), ...others].filter((host) => !suspects.includes(host));
  const [first = OTHER_HOST, second = first] = new Set(partners);
  // One host is in every run, and none is good. A run without it tells it from a fault of them all.
  if (suspects.length === 1) return [[first, second]];
  return [
    [suspects[0], first],
    [suspects[1], healthy.length === 1 ? first : second],
  ];
}

export function runsForHost(expectation: Expectation, fault: Fault, others: string[]): string[] {
  const [{ sweep }] = fault.trials;
  const servers = serversOf(sweep.topology);
  const on = (count: number, hosts?: string[]): string =>
    commandLike(expectation, sweep, parseShape(`${count}x${servers[0].length}`), hosts);
  if (fault.suspects.length > 0) return setsToRun(fault, others).map((hosts) => on(hosts.length, hosts));
  if (fault.healthy.length > 0) return [on(2, [fault.servers[0], fault.healthy[0]])];
  return fault.place === 'unknown' && servers.length > 1 ? [on(2)] : [];
}

/** Runs that stay within an inner level: on each of a few hosts in doubt, or else on one as a sample. */
export function runsForLevel(
  expectation: Expectation,
  { trials }: Fault,
  level: LevelName,
  inDoubt: string[],
): string[] {
  const [{ sweep, hosts }] = trials;
  const topology = expectation.partWithin(sweep.topology, level);
  const count = serversOf(topology).length;
  // Among many suspects, the host must be found first.
  if (inDoubt.length > 3) return [];
  const sets = count === 1 && inDoubt.length > 0 ? inDoubt.map((host) => [host]) : [hosts.slice(0, count)];
  return sets.map((some) => commandLike(expectation, sweep, topology, some));
}
