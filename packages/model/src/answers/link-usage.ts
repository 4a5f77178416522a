// How busy each link is over a whole step.
import { getOrInsert, groupBy } from '@hccl/base';
import { type NetworkLink, titleOfLink } from '@hccl/fabric';
import type { CallTable } from '../simulation/call-table.js';

export interface LinkUsage {
  link: NetworkLink;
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
  const byLink = new Map<NetworkLink, LinkUsage>();
  for (const { count, calls } of table.distinct) {
    for (const { link, bytes, wireMs } of calls.flatMap(({ loads }) => loads)) {
      const usage = getOrInsert(byLink, link, () => ({ link, bytes: 0, ms: 0 }));
      usage.bytes += count * bytes;
      usage.ms += count * wireMs;
    }
  }
  return [...byLink.values()].sort((a, b) => Math.fround(b.ms) - Math.fround(a.ms));
}

export function busiestLinksOf(usage: LinkUsage[]): BusyLinks[] {
  const titled = usage.filter(({ link }) => titleOfLink(link));
  return groupBy(titled, ({ link, ms }) => `${link.role} ${ms.toPrecision(DIGITS_COMPARED)}`)
    .slice(0, LINKS_LISTED)
    .map((alike) => {
      const [{ link, bytes, ms }] = alike;
      return { link: titleOfLink(link)!, count: alike.length, bytes: Math.round(bytes), busyUs: 1000 * ms };
    });
}
