import { type ErrorRecord, type HcclError, messageOf } from '@hccl/cluster';
import {
  type Allocation,
  CALL,
  copyBytes,
  type Device,
  elementBytesOf,
  type Outcome,
  STAGED,
  type Stream,
  type TypedArray,
  Work,
} from '@hccl/device';
import { countInRound } from '@hccl/schedule';
import { GATED, type Layout, PRESTAGED, RECV_STAGED, SEND_STAGED, stagedOffsets } from '../spec.js';
import type { KnownSpec, Member } from './member.js';
import type { Request } from './requests.js';

/** Moves the plain arrays of a call in and out of device memory, a round at a time. */
export interface Stager {
  readonly flags: number;
  readonly send: number;
  readonly recv: number;
  stageIn(round: number): void;
  stageOut(round: number): void;
  release(): void;
}

/** Device memory that the host borrows for one call. */
export class Borrowed {
  address = 0;

  constructor(
    private readonly device: Device,
    private readonly bytes: number,
  ) {}

  take(): number {
    return (this.address ||= this.device.allocator.allocate(this.bytes));
  }

  release(): void {
    if (this.address > 0) this.device.allocator.free(this.address, this.bytes);
    this.address = 0;
  }
}

/** One plain array and its place in device memory. */
class Side {
  readonly memory: Borrowed;
  private readonly offsets: number[];

  constructor(
    private readonly request: Request,
    private readonly array: TypedArray,
    private readonly layout: Layout,
    shared?: Side,
  ) {
    this.offsets = stagedOffsets(layout, request.known.spec.perRound);
    this.memory =
      shared?.memory ??
      new Borrowed(request.member.world.device, this.offsets[layout.counts.length] * array.BYTES_PER_ELEMENT);
  }

  copy(round: number, inwards: boolean): void {
    const { array, layout } = this;
    const { perRound, dtype } = this.request.known.spec;
    const size = elementBytesOf(dtype);
    const base = this.memory.take();
    layout.counts.forEach((count, i) => {
      const bytes = countInRound(count, round, perRound) * size;
      if (bytes === 0) return;
      const plain = new Uint8Array(
        array.buffer,
        array.byteOffset + (layout.displs[i] + round * perRound) * size,
        bytes,
      );
      const staged = new Uint8Array(this.request.member.world.device.buffer, base + this.offsets[i] * size, bytes);
      if (inwards) copyBytes(staged, plain);
      else copyBytes(plain, staged);
    });
  }
}

class ArrayStager implements Stager {
  readonly flags: number;
  private readonly input: Side | undefined;
  private readonly output: Side | undefined;

  constructor(
    private readonly request: Request,
    plainSend: boolean,
    plainRecv: boolean,
  ) {
    const { send, recv, known } = request;
    const { kind } = known.spec;
    this.input = plainSend ? new Side(request, send!, known.spec.send) : undefined;
    // These can run in place in the staged copy, whatever the user's arrays are.
    const shared = kind === 'allReduce' || kind === 'reduce' || kind === 'broadcast' ? this.input : undefined;
    this.output = plainRecv ? new Side(request, recv!, known.spec.recv, shared) : undefined;
    this.flags = GATED | (plainSend ? SEND_STAGED : 0) | (plainRecv ? RECV_STAGED : 0);
  }

  get send(): number {
    return this.input?.memory.address ?? addressOf(this.request.send);
  }

  get recv(): number {
    return this.output?.memory.address ?? addressOf(this.request.recv);
  }

  stageIn(round: number): void {
    this.output?.memory.take();
    this.input?.copy(round, true);
  }

  stageOut(round: number): void {
    const isBroadcastRoot = this.request.known.spec.kind === 'broadcast' && this.input;
    if (!isBroadcastRoot) this.output?.copy(round, false);
  }

  release(): void {
    this.input?.memory.release();
    this.output?.memory.release();
  }
}

const addressOf = (array: TypedArray | undefined): number => array?.byteOffset ?? 0;

/** A call in the device's queue. */
export class CallWork extends Work {
  private round = -1;

  constructor(
    private readonly member: Member,
    outcome: Pick<Outcome, 'promise' | 'resolve' | 'reject'>,
    explicit: boolean,
    allocations: readonly (Allocation | undefined)[],
    private readonly stager: Stager | undefined,
  ) {
    super(outcome, explicit, allocations);
  }

  /** `send` and `recv` count only without a stager. */
  post(stream: Stream, known: KnownSpec, send: number, recv: number, timeoutMs: number): void {
    const { member, stager } = this;
    const { commands } = stream.queue;
    const spec = member.define(known);
    // A call that heads its stream already need not wait to be asked.
    const prestaged = stager !== undefined && stream.pending === 0 && this.tryStage(0);
    this.enter(stream);
    member.callBegan();
    commands.post(
      CALL,
      this.id,
      this.after,
      spec,
      stager?.send ?? send,
      stager?.recv ?? recv,
      timeoutMs,
      (stager?.flags ?? 0) | (prestaged ? PRESTAGED : 0),
    );
    commands.ring();
  }

  stage(round: number): void {
    const { commands } = this.stream.queue;
    if (!this.tryStage(round)) return;
    commands.post(STAGED, this.id, this.stager!.send, this.stager!.recv);
    commands.ring();
  }

  override done(time: number): void {
    try {
      this.stager?.stageOut(Math.max(this.round, 0));
    } catch (error) {
      return this.failed(
        { code: 'HCCL_E_PARA', message: `the receive buffer can no longer be written: ${messageOf(error)}` },
        false,
      );
    }
    super.done(time);
  }

  protected override errorFor(record: ErrorRecord): HcclError {
    if (!record.fatal) return super.errorFor(record);
    this.member.fail(record);
    return this.member.failure!;
  }

  protected override leave(): void {
    super.leave();
    this.stager?.release();
    this.member.callEnded();
  }

  /** Fails if device memory runs out, or if the user has transferred a buffer away. Peers must then be told. */
  private tryStage(round: number): boolean {
    try {
      if (this.round >= 0) this.stager!.stageOut(this.round);
      this.stager!.stageIn((this.round = round));
      return true;
    } catch (error) {
      this.round = -1;
      this.member.world.device.queue.tell('giveUp', this.member.handle, messageOf(error));
      return false;
    }
  }
}

export const isPlain = (array: TypedArray | undefined, allocation: Allocation | undefined): boolean =>
  array !== undefined && allocation === undefined && array.length > 0;

export function submit(request: Request, stream: Stream = request.stream): void {
  const { send, recv, allocations } = request;
  const plainSend = isPlain(send, allocations[0]);
  const plainRecv = isPlain(recv, allocations[1]);
  const stager = plainSend || plainRecv ? new ArrayStager(request, plainSend, plainRecv) : undefined;
  const work = new CallWork(request.member, request.outcome, request.explicit, allocations, stager);
  work.post(stream, request.known, addressOf(send), addressOf(recv), request.timeoutMs);
}
