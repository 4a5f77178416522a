// Decides which small calls of a group become one bundle. Every rank must bundle alike, so this looks at nothing that may
// differ between them, and fuses only collectives in which all ranks have both buffers.
import { roundSizesOf } from '@hccl/settings';
import { elementBytesOf, getOrInsert, groupBy, KIB, MIB } from '@hccl/base';
import { type CallSpec, isPointToPoint, type Stream } from '@hccl/device';
import { widthOf, type Pattern } from '@hccl/schedule';
import type { Call } from '../calls/call.js';
import type { HostComm } from '../host-comm.js';

const FUSABLE = new Set(['allReduce', 'broadcast', 'allGather', 'reduceScatter', 'allToAll']);
const MAX_PART_BYTES = 128 * KIB;
const MAX_BUNDLE_BYTES = 8 * MIB;
const UNFUSED = 'unfused';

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

/** The lanes of one communicator. */
class Lanes {
  private readonly byStream = new Map<Stream, Map<string, Lane>>();

  get(stream: Stream, key: string): Lane {
    const byKey = getOrInsert(this.byStream, stream, () => new Map<string, Lane>());
    return getOrInsert(byKey, key, (): Lane => ({ open: undefined }));
  }

  closeBundles(): void {
    for (const byKey of this.byStream.values()) for (const lane of byKey.values()) lane.open = undefined;
  }
}

function fusedBytesOf({ cached: { spec }, comm }: Call): number {
  if (!FUSABLE.has(spec.kind)) return Infinity;
  return (spec.counts as number) * elementBytesOf(spec.dtype) * widthOf(spec.kind as Pattern, comm.size);
}

/** Calls with one key can be fused. */
const keyOf = ({ kind, dtype, op, root, algorithm }: CallSpec): string => `${kind} ${dtype} ${op} ${root} ${algorithm}`;

/** The all-reduces after which a split strategy ends all bundles of their communicator. */
function strategyEnds(calls: readonly Call[]): Set<Call> {
  const reductions = calls.filter(({ comm, cached }) => comm.splitStrategy && cached.spec.kind === 'allReduce');
  const endsAmong = (own: Call[]): Call[] => own[0].comm.splitStrategy!(own.map(fusedBytesOf)).map((i) => own[i]);
  return new Set(groupBy(reductions, ({ comm }) => comm).flatMap(endsAmong));
}

/** The unit of each call. */
export function unitsOf(calls: readonly Call[]): Unit[] {
  const lanesByComm = new Map<HostComm, Lanes>();
  const keys = new Map<CallSpec, string>();
  const ends = strategyEnds(calls);
  return calls.map((call, index) => {
    const { comm, stream } = call;
    const { spec } = call.cached;
    if (isPointToPoint(spec.kind)) return { calls: [index], bytes: 0, lane: { open: undefined } };
    const bytes = fusedBytesOf(call);
    const isSmall = bytes <= MAX_PART_BYTES;
    const lanes = getOrInsert(lanesByComm, comm, () => new Lanes());
    const lane = lanes.get(stream, isSmall ? getOrInsert(keys, spec, () => keyOf(spec)) : UNFUSED);
    const limit = Math.min(MAX_BUNDLE_BYTES, roundSizesOf(comm.world.settings.bufferSizeMiB).roundBytes);
    const unit = lane.open && lane.open.bytes + bytes <= limit ? lane.open : { calls: [], bytes: 0, lane };
    unit.calls.push(index);
    unit.bytes += bytes;
    lane.open = unit;
    if (!isSmall || ends.has(call)) lanes.closeBundles();
    return unit;
  });
}
