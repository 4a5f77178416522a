// Some calls must be refused for a cause that only one rank can see. If that rank merely left the call out, the others
// would take its next call for this one. So it does take part, and its frames tell all ranks to reject the call.
import { Mark, type Stream } from '@hccl/device';
import type { HostComm } from '../host-comm.js';

/** An op just ahead of a call, which decides on it once its turn has come. */
export class Veto extends Mark {
  /** The call must be the next op to be queued. */
  static queue(comm: HostComm, stream: Stream, refuses: () => boolean): void {
    const { needs } = stream;
    stream.needs = undefined;
    new Veto(comm, refuses).submit(stream, { type: 'consult' });
    stream.needs = needs;
  }

  private constructor(
    private readonly comm: HostComm,
    private readonly refuses: () => boolean,
  ) {
    super();
  }

  onStage(): void {
    const { id } = this;
    if (this.refuses()) this.comm.engine.tell.refuse(id + 1);
    this.stream.bridge.post({ type: 'staged', id, send: 0, recv: 0 });
  }
}
