// How busy each link is over a whole step.
import { getOrInsert, groupBy } from '@hccl/base';
import { classOfResource, type Fabric, type Resource } from '@hccl/fabric';
import type { CallTable } from '../simulation/call-table.js';

export interface LinkUsage {
  resource: Resource;
  bytes: number;
  /** How long it carries bytes. */
  ms: number;
}

/** Links of one class that are all as busy, such as every uplink. */
export interface BusyLinks {
  /** The first of them, in words, and how many there are. */
  link: string;
  count: number;
  bytes: number;
  busyUs: number;
}

const LINKS_LISTED = 5;
/** Links whose times agree to this many digits are listed as one. */
const DIGITS_COMPARED = 3;

/** Busiest first. */
export function linkUsageOf(table: CallTable): LinkUsage[] {
  const byResource = new Map<Resource, LinkUsage>();
  for (const { count, calls } of table.distinct) {
    for (const { resource, bytes, ms } of calls.flatMap(({ loads }) => loads)) {
      const usage = getOrInsert(byResource, resource, () => ({ resource, bytes: 0, ms: 0 }));
      usage.bytes += count * bytes;
      usage.ms += count * ms;
    }
  }
  return [...byResource.values()].sort((a, b) => Math.fround(b.ms) - Math.fround(a.ms));
}

function describeResource({ kind, owner, name, direction }: Resource, fabric: Fabric): string {
  if (kind === 'uplink') return `the ${direction === 'out' ? 'uplink' : 'downlink'} of leaf ${owner}`;
  if (kind === 'nic') return `NIC ${name} of server ${owner}, ${direction}bound`;
  if (typeof name !== 'number') return `the ${fabric[name]!.link} port of rank ${owner}, ${direction}bound`;
  const [from, to] = direction === 'out' ? [owner, name] : [name, owner];
  return `the ${fabric.intraServer.link} link from rank ${from} to rank ${to}`;
}

export function busiestLinksOf(usage: LinkUsage[], fabric: Fabric): BusyLinks[] {
  // A dedicated link is a resource at both its ends, and counts once.
  const links = usage.filter(
    ({ resource }) => resource.kind !== 'port' || typeof resource.name !== 'number' || resource.direction === 'out',
  );
  return groupBy(links, ({ resource, ms }) => `${classOfResource(resource)} ${ms.toPrecision(DIGITS_COMPARED)}`)
    .slice(0, LINKS_LISTED)
    .map((alike) => {
      const [{ resource, bytes, ms }] = alike;
      return {
        link: describeResource(resource, fabric),
        count: alike.length,
        bytes: Math.round(bytes),
        busyUs: 1000 * ms,
      };
    });
}
