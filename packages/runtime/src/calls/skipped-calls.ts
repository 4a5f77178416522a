// A refused call counts as never made. But if only this rank has refused it, and has made the next call before it could
// see the refusal, its peers would take that call for the refused one. So the next call says in its signature how many
// were skipped, and ranks that differ in that find a mismatch.
import { getOrInsert } from '@hccl/base';
import { ANY_PEER, isPointToPoint, type MissingResults } from '@hccl/device';
import type { CachedSpec } from '../spec-cache.js';

export const COLLECTIVES = 'collectives';

/** Names the calls of a communicator that are matched in one order. */
export const sequenceOf = (direction: 'send' | 'recv', peer: unknown, tag: unknown = 0): string =>
  `${direction} ${typeof peer === 'number' ? peer : ANY_PEER} ${typeof tag === 'number' ? tag : 'none'}`;

export const sequenceOfCall = ({ spec }: CachedSpec, tag: number): string =>
  isPointToPoint(spec.kind) ? sequenceOf(spec.kind, spec.root, tag) : COLLECTIVES;

export class SkippedCalls {
  /** By sequence, the errors of those that were refused since the program last yielded. */
  private readonly errors = new Map<string, unknown[]>();

  constructor(private readonly missing: MissingResults) {}

  add(sequence: string, error: unknown): void {
    if (this.errors.size === 0) queueMicrotask(() => this.errors.clear());
    getOrInsert(this.errors, sequence, () => []).push(error);
  }

  /** The spec for a call that is being queued. */
  specFor(cached: CachedSpec, tag: number): CachedSpec {
    if (this.errors.size === 0) return cached;
    const sequence = sequenceOfCall(cached, tag);
    const skipped = this.errors.get(sequence)?.filter((error) => this.missing.isUnseen(error)).length;
    this.errors.delete(sequence);
    if (!skipped) return cached;
    return { key: `${cached.key} after ${skipped}`, id: 0, stagings: [], spec: { ...cached.spec, skipped } };
  }
}
