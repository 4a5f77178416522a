// Serves what a benchmark needs, and a user's program does not.
import { HcclError, sleep } from '@hccl/base';
import type { MeasureService } from '@hccl/device';
import type { Handles } from './handles.js';

/** If rank 0 does not answer in this time, the next call finds out why. */
const SYNC_LIMIT_MS = 2000;

export class MeasureServer implements MeasureService {
  constructor(private readonly handles: Handles) {}

  setDilation(handle: number, dilation: number): void {
    const { comm } = this.handles.get(handle);
    // Plans are kept from one dilation to the next, so they must not depend on it.
    if (comm.outrunsMachine)
      throw new HcclError('HCCL_E_INTERNAL', 'only a job with fullPacing can change its dilation');
    comm.dilation = dilation;
  }

  lastAlgorithm(handle: number): string {
    return this.handles.get(handle).comm.lastAlgorithm;
  }

  async clockOffset(handle: number): Promise<number> {
    const { loop, membership } = this.handles.get(handle).job;
    await Promise.race([membership.clocks.sync(0), sleep(loop.clock, SYNC_LIMIT_MS)]);
    return membership.clocks.offset(0);
  }
}
