// The specs that one communicator has used. Each crosses to the device thread once, and a call then names it by number.
import type { CallSpec, CommService, Remote } from '@hccl/device';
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

  constructor(
    private readonly engine: Remote<CommService>,
    private readonly define: (spec: CallSpec) => number,
  ) {}

  get(key: string): CachedSpec | undefined {
    return this.defined.get(key);
  }

  /** The number by which the device thread knows a spec, which is sent there if need be. */
  idOf(cached: CachedSpec): number {
    if (cached.id > 0) return cached.id;
    // The calls of a group are all made before any is queued, so each may have made its own copy of one spec.
    const twin = this.defined.get(cached.key);
    if (twin) return twin.id;
    if (this.defined.size === MAX_SPECS) this.forgetOldest();
    cached.id = this.define(cached.spec);
    this.defined.set(cached.key, cached);
    return cached.id;
  }

  clear(): void {
    this.defined.clear();
  }

  private forgetOldest(): void {
    const [oldest] = this.defined.values();
    this.defined.delete(oldest.key);
    this.engine.tell.forgetSpec(oldest.id);
    oldest.id = 0;
  }
}
