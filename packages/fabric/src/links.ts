// A cluster's links, each with a number. Routes that have a link in common compete for it.
import { getOrInsert } from '@hccl/base';

export type Direction = 'out' | 'in';

/** Something that chunks queue for, in one direction. */
export interface NetworkLink {
  /** Links are numbered as routes first use them, since a large cluster has many that no call does. */
  readonly id: number;
  /** A port belongs to one rank. A NIC is shared by some devices of a server, and an uplink by a whole leaf. */
  readonly kind: 'port' | 'nic' | 'uplink';
  /** The rank, the server or the leaf. */
  readonly owner: number;
  readonly direction: Direction;
  /** The same for links that do the same job, such as all ports between servers. */
  readonly role: string;
  /** Which of its owner's it is: a NIC's number or, in a mesh, a port's peer. */
  readonly index: number | undefined;
  /** Such as `hccs`, `roce` or `uplink`. */
  readonly medium: string;
}

export class Links {
  private readonly byOwner = new Map<string, Map<number, NetworkLink>[]>();
  private count = 0;

  find(wanted: Omit<NetworkLink, 'id'>): NetworkLink {
    const { kind, owner, direction, role, index, medium } = wanted;
    const own = (getOrInsert(this.byOwner, role, () => [])[owner] ??= new Map());
    const key = 2 * (index ?? 0) + (direction === 'in' ? 1 : 0);
    return getOrInsert(own, key, () => ({ id: this.count++, kind, owner, direction, role, index, medium }));
  }
}

/** A link that joins two ranks is a port at both its ends, and only its sender's has a title. */
export function titleOfLink({ kind, owner, index, direction, medium }: NetworkLink): string | undefined {
  if (kind === 'uplink') return `the ${direction === 'out' ? 'uplink' : 'downlink'} of leaf ${owner}`;
  if (kind === 'nic') return `NIC ${index} of server ${owner}, ${direction}bound`;
  if (index === undefined) return `the ${medium} port of rank ${owner}, ${direction}bound`;
  return direction === 'out' ? `the ${medium} link from rank ${owner} to rank ${index}` : undefined;
}
