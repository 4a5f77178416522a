// The specs that one communicator has used. Each crosses to the device thread once, and a call then names it by number.
import type { CallSpec } from '@hccl/device';
import type { StagingLayout } from './calls/staging-layout.js';

const MAX_SPECS = 512;

export interface CachedSpec {
  readonly key: string;
  readonly spec: CallSpec;
  /** 0 while the device thread does not have it. */
  id: number;
  /** Made on first use, for each choice of which buffers are plain arrays. */
  readonly stagings: StagingLayout[];
}

export class SpecCache {
  /** The spec of the last collective with equal blocks. */
  last: CachedSpec | undefined;
  /** Oldest first. */
  private readonly defined = new Map<string, CachedSpec>();

  /** `define` sends a spec to the device thread, in place of an old one or of 0, and gives its number. */
  constructor(private readonly define: (spec: CallSpec, replaces: number) => number) {}

  get(key: string): CachedSpec | undefined {
    return this.defined.get(key);
  }

  /** The number by which the device thread knows a spec, which is sent there if need be. */
  idOf(cached: CachedSpec): number {
    if (cached.id > 0) return cached.id;
    // The calls of a group are all made before any is queued, so each may have made its own copy of one spec.
    const twin = this.defined.get(cached.key);
    if (twin) return twin.id;
    cached.id = this.define(cached.spec, this.defined.size === MAX_SPECS ? this.forgetOldest() : 0);
    this.defined.set(cached.key, cached);
    return cached.id;
  }

  clear(): void {
    this.defined.clear();
  }

  /** Gives the number that it had. */
  private forgetOldest(): number {
    const oldest = this.defined.values().next().value!;
    const { id } = oldest;
    this.defined.delete(oldest.key);
    oldest.id = 0;
    return id;
  }
}
