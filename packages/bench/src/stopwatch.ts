import { largest, now, sum } from '@hccl/base';
import type { Communicator } from '@hccl/runtime';
import type { Workload } from './checked-call.js';

/** One call, as all ranks saw it. */
export interface Sample {
  wallMs: number;
  wrong: number;
  late: boolean;
}

/** Times single calls on the device's own clock readings, from a common start until the slowest rank has finished. */
export class Stopwatch {
  private dilation = 0;
  /** How far rank 0's clock is ahead of ours. */
  private offset = 0;
  /** How far ahead a start is set. It grows until every rank has its call queued by then. */
  private marginMs: number;

  constructor(private readonly comm: Communicator) {
    this.marginMs = 10 + comm.size;
  }

  /** 0 lifts the throttle. */
  async setDilation(dilation: number): Promise<void> {
    const { device, member } = this.comm;
    this.dilation = dilation;
    await device.queue.request('pace', member.handle, dilation);
    if (dilation > 0) this.offset = await device.queue.request('clockOffset', member.handle);
  }

  async time(workload: Workload, algorithm: string | undefined, check: boolean): Promise<Sample> {
    const { comm } = this;
    for (;;) {
      if (check) workload.prepare();
      const { wallMs, missedStart } = await (this.dilation > 0
        ? this.fromAgreedTime(workload, algorithm)
        : this.fromBarrier(workload, algorithm));
      // No rank may spend processor time on checking while another is still in the call.
      await comm.barrier();
      const late = this.dilation > 0 && (await comm.stats()).hostBound;
      const all = await comm.exchange([wallMs, check ? workload.check() : 0, Number(late), Number(missedStart)]);
      const column = (i: number): number[] => all.map((row) => row[i]);
      const sample = { wallMs: largest(column(0)), wrong: sum(column(1)), late: largest(column(2)) > 0 };
      if (largest(column(3)) === 0 || sample.wrong > 0) return sample;
      this.marginMs *= 2;
    }
  }

  /** Ranks leave a barrier milliseconds apart on a busy machine, so paced calls start at a time that they agree on. */
  private async fromAgreedTime(
    workload: Workload,
    algorithm: string | undefined,
  ): Promise<{ wallMs: number; missedStart: boolean }> {
    const { stream } = this.comm;
    const clocks = await this.comm.exchange([now() + this.offset]);
    const start = Math.max(...clocks.map(([time]) => time)) + this.marginMs - this.offset;
    stream.holdUntil(start);
    const call = workload.call({ algorithm });
    const end = stream.record();
    const missedStart = now() > start - 1;
    await call;
    await end.synchronize();
    return { wallMs: end.mark.time! - start, missedStart };
  }

  /** A timer is too coarse for an unpaced call. The barrier is queued with it, so the host adds nothing. */
  private async fromBarrier(
    workload: Workload,
    algorithm: string | undefined,
  ): Promise<{ wallMs: number; missedStart: boolean }> {
    const { comm } = this;
    comm.stream.holdUntil(now() + 0.3);
    const barrier = comm.barrier();
    const start = comm.stream.record();
    const call = workload.call({ algorithm });
    const end = comm.stream.record();
    await Promise.all([barrier, call, end.synchronize()]);
    return { wallMs: end.elapsedMs(start), missedStart: false };
  }
}
