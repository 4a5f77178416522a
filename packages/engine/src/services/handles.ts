// The numbers by which the host knows communicators and specs.
import { HcclError } from '@hccl/base';
import type { PreparedSpec } from '../calls/prepared-spec.js';
import type { DeviceComm } from '../comms/device-comm.js';
import type { Job } from '../job.js';

export interface OpenComm {
  job: Job;
  comm: DeviceComm;
}

export class Handles {
  readonly comms = new Map<number, OpenComm>();
  readonly specs = new Map<number, PreparedSpec>();

  get jobs(): Job[] {
    return [...new Set([...this.comms.values()].map(({ job }) => job))];
  }

  get(handle: number): OpenComm {
    const open = this.comms.get(handle);
    if (!open) throw new HcclError('HCCL_E_PARA', 'the communicator was destroyed');
    return open;
  }

  /** Forgets the communicators that have been closed, and their specs. */
  prune(): void {
    for (const [handle, { job, comm }] of this.comms) if (!job.comms.has(comm)) this.comms.delete(handle);
    for (const [id, { context, comm }] of this.specs) if (!context.comms.has(comm)) this.specs.delete(id);
  }
}
