// Where the plain arrays of a spec's calls lie in their staging buffer, and the copies that take a round there and back.
import { elementBytesOf } from '@hccl/base';
import { type CallSpec, type Layout, RECV_STAGED, SEND_STAGED, stagedOffsets } from '@hccl/device';
import { countInRound } from '@hccl/schedule';

const ALIGNMENT_BYTES = 64;

/** In bytes, from the start of the plain array and from that of the staging buffer. */
export interface Copy {
  plainAt: number;
  stagedAt: number;
  bytes: number;
}

/** One of a call's two buffers. */
export class StagedSide {
  readonly bytes: number;
  /** The copies of the first round, which is mostly the only one. */
  readonly first: readonly Copy[];
  private readonly offsets: number[];

  constructor(
    private readonly spec: CallSpec,
    private readonly layout: Layout,
    /** Where it begins in the staging buffer. */
    readonly start: number,
  ) {
    this.offsets = stagedOffsets(layout, spec.perRound);
    this.bytes = this.offsets.at(-1)! * elementBytesOf(spec.dtype);
    this.first = this.copiesOf(0);
  }

  /** Blocks that lie end to end in both places share a copy. */
  copiesOf(round: number): Copy[] {
    const { perRound, dtype } = this.spec;
    const elementBytes = elementBytesOf(dtype);
    const copies: Copy[] = [];
    this.layout.counts.forEach((count, block) => {
      const plainAt = (this.layout.displs[block] + round * perRound) * elementBytes;
      const stagedAt = this.start + this.offsets[block] * elementBytes;
      const bytes = countInRound(count, round, perRound) * elementBytes;
      const last = copies.at(-1);
      if (last && last.plainAt + last.bytes === plainAt && last.stagedAt + last.bytes === stagedAt) last.bytes += bytes;
      else if (bytes > 0) copies.push({ plainAt, stagedAt, bytes });
    });
    return copies;
  }
}

export class StagingLayout {
  readonly input: StagedSide | undefined;
  readonly output: StagedSide | undefined;
  readonly bytes: number;

  /** `sides` has `SEND_STAGED`, `RECV_STAGED`, or both. */
  constructor(spec: CallSpec, sides: number) {
    // Calls of one block can run in place in the staged copy, whatever the user's arrays are.
    const runsInPlace = spec.kind === 'allReduce' || spec.kind === 'reduce' || spec.kind === 'broadcast';
    this.input = sides & SEND_STAGED ? new StagedSide(spec, spec.send, 0) : undefined;
    const inputBytes = this.input?.bytes ?? 0;
    const outputAt = runsInPlace ? 0 : Math.ceil(inputBytes / ALIGNMENT_BYTES) * ALIGNMENT_BYTES;
    this.output = sides & RECV_STAGED ? new StagedSide(spec, spec.recv, outputAt) : undefined;
    this.bytes = this.output ? outputAt + this.output.bytes : inputBytes;
  }
}
