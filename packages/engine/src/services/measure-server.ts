// Serves what a benchmark needs, and a user's program does not.
import { type Events, HcclError, sleep, subscribe } from '@hccl/base';
import type { MeasureService } from '@hccl/device';
import type { EngineEvents } from '../loop/engine-events.js';
import type { Handles } from './handles.js';

/** If rank 0 does not answer in this time, the next call finds out why. */
const SYNC_LIMIT_MS = 2000;

export class MeasureServer implements MeasureService {
  /** By communicator, once they are watched. */
  private algorithms: WeakMap<object, string> | undefined;

  constructor(
    private readonly handles: Handles,
    private readonly events: Events<EngineEvents>,
  ) {}

  setDilation(handle: number, dilation: number): void {
    const { comm } = this.handles.get(handle);
    // Plans are kept from one dilation to the next, so they must not depend on it.
    if (comm.outrunsMachine)
      throw new HcclError('HCCL_E_INTERNAL', 'only a job with fullPacing can change its dilation');
    comm.dilation = dilation;
  }

  watchAlgorithms(): void {
    if (this.algorithms) return;
    const algorithms = (this.algorithms = new WeakMap());
    subscribe(this.events, {
      callEnded: (_job, comm, _call, algorithm) => algorithm && algorithms.set(comm, algorithm),
    });
  }

  lastAlgorithm(handle: number): string {
    return this.algorithms!.get(this.handles.get(handle).comm) ?? '';
  }

  async clockOffset(handle: number): Promise<number> {
    const { loop, membership } = this.handles.get(handle).job;
    await Promise.race([membership.clocks.sync(0), sleep(loop.clock, SYNC_LIMIT_MS)]);
    return membership.clocks.offset(0);
  }
}
