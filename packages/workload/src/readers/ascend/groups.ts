// Finds who is in each call's group. Newer versions list the groups. Otherwise the profiles themselves must show it.
import { getOrInsert, groupBy, largest, MIB, range, show } from '@hccl/base';
import { groupIdOf, hashOf, operatorOf } from './call-names.js';
import type { ProfiledCall } from './device-work.js';
import type { NamedGroup, Profile } from './profile.js';

export interface Group {
  /** The same on all its members, and on no other rank. */
  key: string;
  name: string;
  size: number | undefined;
  members: number[] | undefined;
}

interface Use {
  profile: Profile;
  call: ProfiledCall;
}

const SYMMETRIC = new Set(['allReduce', 'allGather', 'reduceScatter', 'allToAll']);

/** The size of a group in one server, if a large call shows it by linking a rank with every place up to the last. */
function meshSizeOf({ profile, call }: Use): number {
  const { links, position = 0, traffic } = call;
  if (!links || !SYMMETRIC.has(operatorOf(call)!) || traffic!.bytes < MIB) return 0;
  const size = links.size + 1;
  const isMesh = position < size && [...links].every(([peer, { isRdma }]) => peer < size && !isRdma);
  // Halving-doubling on four ranks looks like a mesh of three, and a ring in the summaries like one of two.
  return isMesh && (size > 3 || (size === 2 && profile.isTimeline)) ? size : 0;
}

function sizeOf(uses: Use[]): number | undefined {
  const stated = uses.find(({ call }) => call.groupSize! > 0 && call.groupSize! < 2 ** 31)?.call.groupSize;
  return stated ?? (largest(uses.map(meshSizeOf)) || undefined);
}

/** torch_npu makes a communicator for each pair of a group that sends, and names it after the group and both places. */
function pairsOf({ key, name, members }: NamedGroup, rank: number): NamedGroup[] {
  const own = members.indexOf(rank);
  return members.flatMap((_, peer) => {
    const [low, high] = [Math.min(own, peer), Math.max(own, peer)];
    const pairKey = `group${key.replace(/^group_name_/, '')}_p2p_${low}_${high}`;
    return own < 0 || peer === own ? [] : { key: pairKey, name, members: [members[low], members[high]] };
  });
}

function listedGroupOf({ profile, call }: Use, id: string): NamedGroup | undefined {
  const fits = ({ key, members }: NamedGroup): boolean =>
    hashOf(key).endsWith(id) && (!call.groupSize || id.length > 3 || members.length === call.groupSize);
  const isSend = ['send', 'recv'].includes(operatorOf(call)!);
  const pairs = isSend ? profile.groups.flatMap((group) => pairsOf(group, profile.rank)) : [];
  const [first, ...others] = [...profile.groups, ...pairs].filter(fits);
  const rival = others.find(({ members }) => String(members) !== String(first.members));
  if (rival)
    throw profile.source.refuse(
      `${show(call.name)} may be of the group ${show(first.key)} or of ${show(rival.key)}; the database form tells them apart`,
    );
  return first;
}

export class Groups {
  readonly worldSize: number | undefined;
  /** Whether the job's one group was given the cluster's size, for want of its own. */
  readonly isSizeAssumed: boolean;
  private readonly byCall = new Map<ProfiledCall, Group>();

  constructor(profiles: Profile[], clusterRanks: number | undefined) {
    const ids = new Map<string, string>();
    const idOf = ({ call }: Use): string =>
      getOrInsert(ids, `${call.groupName} ${call.name.replace(/\d+(_\d+)?$/, '')}`, () => groupIdOf(call));
    const all = groupBy(
      profiles.flatMap((profile) => profile.calls.map((call) => ({ profile, call }))),
      idOf,
    );
    const isOneWorld =
      all.length === 1 && all[0].every(({ profile, call }) => (call.position ?? profile.rank) === profile.rank);
    const isListed = profiles.some(({ groups }) => groups.length > 0);
    const stated = profiles[0].worldSize ?? (isOneWorld && !isListed ? sizeOf(all[0]) : undefined);
    this.worldSize = stated ?? clusterRanks;
    this.isSizeAssumed = stated === undefined && isOneWorld && !isListed;

    for (const uses of all) {
      const id = idOf(uses[0]);
      const byProfile = groupBy(uses, ({ profile }) => profile);
      const holders = byProfile.map(([{ profile }]) => profile.rank);
      const size = sizeOf(uses) ?? (isOneWorld ? this.worldSize : undefined);
      const isWorld = size !== undefined && size === this.worldSize;
      const hasAllMembers = size === undefined ? profiles.length === this.worldSize : holders.length === size;
      const members = isWorld ? range(size) : hasAllMembers ? holders : undefined;
      const unlisted = {
        key: id,
        name: isWorld ? 'world' : `group ${id.slice(-3)}`,
        size: members?.length ?? size,
        members,
      };
      for (const own of byProfile) {
        const listed = listedGroupOf(own[0], id);
        const group = listed ? groupOfListed(listed) : unlisted;
        for (const { call } of own) this.byCall.set(call, group);
      }
    }
  }

  of(call: ProfiledCall): Group {
    return this.byCall.get(call)!;
  }
}

function groupOfListed({ key, name = key, members }: NamedGroup): Group {
  const plain = name === 'default_group' ? 'world' : name.normalize().replaceAll('/', ' ');
  return { key: `${key} ${members}`, name: plain, size: members.length, members };
}
