import { IdMap } from '@hccl/base';
import { ALLOWANCE, FRAME_COST, MOST_EAGER, REFUND_AT, type Transfer } from './credit.js';
import {
  ASK,
  DATA,
  EAGER,
  GRANT,
  GRANT_ASKED,
  type Header,
  HeaderCopy,
  type LinkHost,
  ProtocolError,
  REFUND,
} from './frame.js';
import type { Landing } from './frame-reader.js';

/** A transfer that its receiver has posted. */
export interface Intake extends Transfer {
  readonly postedAt: number;
  /** A chunk has begun to arrive. False if the round has no such chunk. */
  announce(header: Header, bytes: number): boolean;
  /** Undefined if the chunk cannot be applied yet. */
  landing(ordinal: number): Landing | undefined;
  /** Takes over a chunk that was parked, and must release it. */
  adopt(parked: Parked): void;
}

/**
 * A chunk that waits for its round to be posted, or for its turn in it. Its sender had the right to send it, so on a
 * full device it waits in this thread's own memory.
 */
export class Parked extends HeaderCopy implements Landing {
  readonly address: number;
  private readonly spilled: Uint8Array | undefined;

  constructor(
    private readonly flow: Inflow,
    header: Header,
    readonly bytes: number,
    readonly intake: Intake | undefined,
  ) {
    super(header);
    this.address = (bytes > 0 ? flow.host.tryAllocate(bytes) : undefined) ?? -1;
    this.spilled = bytes > 0 && this.address < 0 ? new Uint8Array(bytes) : undefined;
  }

  piece(from: number, offset: number, bytes: number): void {
    const { host } = this.flow;
    if (this.spilled) this.spilled.set(new Uint8Array(host.buffer, from, bytes), offset);
    else host.copy(this.address + offset, from, bytes);
  }

  end(): void {
    this.flow.deliver(this);
  }

  /** Hands the chunk on, as the socket would have. */
  pourInto(landing: Landing): void {
    if (this.address >= 0) return landing.piece(this.address, 0, this.bytes);
    const { buffer, spare } = this.flow.host;
    for (let offset = 0; offset < this.bytes; offset += spare.bytes) {
      const piece = this.spilled!.subarray(offset, offset + spare.bytes);
      new Uint8Array(buffer, spare.address, piece.length).set(piece);
      landing.piece(spare.address, offset, piece.length);
    }
  }

  release(): void {
    if (this.address >= 0) this.flow.host.free(this.address, this.bytes);
  }
}

/** The receiving side of one channel on one link. */
export class Inflow {
  private readonly posted = new IdMap<Intake>();
  /** Chunks and requests that came before their round was posted, by call. */
  private readonly early = new IdMap<Parked[]>();
  /** Only keeps its shape alive, which V8 would drop while the rank is idle, with the compiled code that knows it. */
  protected lastParked: Parked | undefined = undefined;
  private unrefunded = 0;
  private owed = 0;
  private closed = false;

  constructor(
    readonly host: LinkHost,
    private readonly channel: number,
    private readonly reply: (header: Header) => void,
  ) {}

  post(intake: Intake): void {
    this.posted.add(intake.seq, intake);
    if (intake.cost > MOST_EAGER) this.grant(GRANT, intake);
    const early = this.early.take(intake.seq);
    if (early) for (const parked of early) this.deliver(parked);
  }

  withdraw(intake: Intake): void {
    if (this.posted.get(intake.seq) === intake) this.posted.take(intake.seq);
  }

  /** From now on, frames are discarded. */
  close(): void {
    this.closed = true;
    for (const [seq] of this.early.entries()) for (const parked of this.early.take(seq)!) parked.release();
  }

  begin(header: Header, bytes: number): Landing | undefined {
    const { kind } = header;
    if (kind < DATA || kind > ASK || (kind === ASK && bytes > 0)) throw new ProtocolError(`a frame is of kind ${kind}`);
    if (!Number.isSafeInteger(header.seq) || header.seq < 0)
      throw new ProtocolError(`a frame is of call ${header.seq}`);
    if (this.closed) return undefined;
    if (kind === EAGER && (this.unrefunded += bytes + FRAME_COST) > ALLOWANCE)
      throw new ProtocolError('it sent more than its allowance');
    const intake = this.intakeFor(header);
    if (!intake && kind === DATA) throw new ProtocolError('it sent a chunk that was not granted');
    if (intake && !this.claim(intake, header, bytes)) return undefined;
    return intake?.landing(header.ordinal) ?? (this.lastParked = new Parked(this, header, bytes, intake));
  }

  deliver(parked: Parked): void {
    const intake = this.closed ? undefined : (parked.intake ?? this.intakeFor(parked));
    if (!intake && !this.closed) this.keep(parked);
    else if (intake && (parked.intake || this.claim(intake, parked, parked.bytes))) intake.adopt(parked);
    else parked.release();
  }

  /** Gives the allowance that the sender is owed. The caller must see that it gets there. */
  takeRefund(): number {
    const { owed } = this;
    this.unrefunded -= owed;
    this.owed = 0;
    return owed;
  }

  private keep(parked: Parked): void {
    const waiting = this.early.get(parked.seq);
    if (waiting) waiting.push(parked);
    else this.early.add(parked.seq, [parked]);
  }

  private intakeFor({ seq, round, digest }: Header): Intake | undefined {
    const intake = this.posted.get(seq);
    return intake && (intake.round === round || intake.digest !== digest) ? intake : undefined;
  }

  /** Whether the frame is a chunk for this intake. */
  private claim(intake: Intake, header: Header, bytes: number): boolean {
    if (header.digest !== intake.digest) intake.mismatch();
    else if (header.kind === ASK) this.grant(GRANT_ASKED, intake);
    else if (intake.announce(header, bytes)) {
      if (header.kind === EAGER && (this.owed += bytes + FRAME_COST) >= REFUND_AT) this.refund();
      return true;
    }
    return false;
  }

  private refund(): void {
    const ordinal = this.takeRefund();
    this.reply({ kind: REFUND, digest: 0, round: 0, ordinal, channel: this.channel, seq: 0, stamp: 0 });
  }

  private grant(kind: number, { digest, round, seq, postedAt }: Intake): void {
    this.reply({ kind, digest, round, ordinal: 0, channel: this.channel, seq, stamp: postedAt });
  }
}
