// Decides which small calls of a group become one call, on their blocks laid end to end. Every rank must bundle alike,
// so this looks at nothing that may differ between them, and fuses only collectives in which all have both buffers.
import { groupBy, obtain } from '@hccl/base';
import { roundBytesOf } from '@hccl/cluster';
import { elementBytesOf, type Stream } from '@hccl/device';
import { type Pattern, widthOf } from '@hccl/schedule';
import type { Member } from './member.js';
import { isTransfer, type Request } from './requests.js';

const FUSABLE = new Set(['allReduce', 'broadcast', 'allGather', 'reduceScatter', 'allToAll']);
const SMALL_BYTES = 128 * 1024;
const BUNDLE_BYTES = 8 * 2 ** 20;

/** Calls that run one after another: those of one stream and communicator that could be fused, or those that cannot. */
export interface Lane {
  /** The bundle that later calls may still join. */
  open: Unit | undefined;
}

/** One call, or a bundle of several. */
export interface Unit {
  /** Indexes into the group's calls, in order. */
  calls: number[];
  bytes: number;
  lane: Lane;
}

const bytesOf = ({ known: { spec }, member }: Request): number =>
  (spec.counts as number) * elementBytesOf(spec.dtype) * widthOf(spec.kind as Pattern, member.size);

/** The all-reduces after which a split strategy ends all bundles of their communicator. */
function strategyEnds(requests: readonly Request[]): Set<Request> {
  const reductions = requests.filter(({ member, known }) => member.bundleEnds && known.spec.kind === 'allReduce');
  return new Set(
    groupBy(reductions, ({ member }) => member).flatMap((own) =>
      own[0].member.bundleEnds!(own.map(bytesOf)).map((i) => own[i]),
    ),
  );
}

/** The unit of each call. */
export function unitsOf(requests: readonly Request[]): Unit[] {
  const lanes = new Map<Member, Map<Stream, Map<string, Lane>>>();
  const keys = new Map<object, string>();
  const ends = strategyEnds(requests);
  return requests.map((request, index) => {
    if (isTransfer(request)) return { calls: [index], bytes: 0, lane: { open: undefined } };
    const { member, stream } = request;
    const { spec } = request.known;
    const bytes = FUSABLE.has(spec.kind) ? bytesOf(request) : Infinity;
    const key =
      bytes > SMALL_BYTES
        ? 'unfused'
        : obtain(keys, spec, () => `${spec.kind} ${spec.dtype} ${spec.op} ${spec.root} ${spec.algorithm}`);
    const streams = obtain(lanes, member, () => new Map<Stream, Map<string, Lane>>());
    const own = obtain(streams, stream, () => new Map<string, Lane>());
    const lane = obtain(own, key, (): Lane => ({ open: undefined }));
    const limit = Math.min(BUNDLE_BYTES, roundBytesOf(member.world.settings));
    const unit = lane.open && lane.open.bytes + bytes <= limit ? lane.open : { calls: [], bytes: 0, lane };
    unit.calls.push(index);
    unit.bytes += bytes;
    lane.open = unit;
    if (bytes > SMALL_BYTES || ends.has(request))
      for (const byKey of streams.values()) for (const each of byKey.values()) each.open = undefined;
    return unit;
  });
}
