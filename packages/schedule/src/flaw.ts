// What the verifier finds wrong with a schedule.
import type { Transfer } from './schedule.js';

/** A place in a schedule. It has no transfer where the flaw is one that is missing. */
export interface Site {
  rank: number;
  step: number;
  transfer?: Transfer;
  /** The plug-in's line that threw, if it did. */
  origin?: string;
}

/** An earlier or another place, of which a flaw is only the effect. */
export interface Cause extends Site {
  /** What that rank does there. */
  deed: string;
}

export class Flaw extends Error {
  /** The place to mend comes first. */
  readonly sites: Site[];

  /** `otherEnd` is that of a transfer whose ends disagree, either of which may be wrong. */
  constructor(site: Site, problem: string, { cause, otherEnd }: { cause?: Cause; otherEnd?: Site } = {}) {
    const because = cause ? `; at step ${cause.step}, rank ${cause.rank} ${cause.deed}` : '';
    super(`rank ${site.rank}, step ${site.step}: ${problem}${because}`);
    this.sites = [cause ?? site, otherEnd ?? []].flat();
  }
}

export const originOf = ({ origin, transfer }: Site): string | undefined => origin ?? transfer?.origin;
