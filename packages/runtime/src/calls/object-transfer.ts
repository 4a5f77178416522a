// The objects of one call, as bytes: what goes to each rank, and what has come from each.
import { badArgument, formatBytes, HcclError, messageOf, MIB, printable, range, sum } from '@hccl/base';
import { type Layout, lengthInSlot, overflows, SLOT_BYTES, SLOT_HEADER_BYTES } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import { deserialise, serialise } from '../objects/serialise.js';
import { packedLayout } from './layouts.js';

const MAX_OBJECT_BYTES = 256 * MIB;
const MAX_CAUSE_LENGTH = 300;

export function serialiseObject(what: string, name: string, value: unknown): Uint8Array {
  let bytes: Uint8Array;
  try {
    bytes = serialise(name, value);
  } catch (error) {
    throw badArgument(
      `${what}: ${name} cannot be serialised: ${printable(messageOf(error)).slice(0, MAX_CAUSE_LENGTH)}`,
    );
  }
  if (bytes.length <= MAX_OBJECT_BYTES) return bytes;
  throw badArgument(
    `${what}: ${name} takes ${formatBytes(bytes.length)}, and the limit for an object is ${formatBytes(MAX_OBJECT_BYTES)}`,
  );
}

export function slotsOf(objects: readonly Uint8Array[]): Uint8Array {
  const slots = Buffer.alloc(objects.length * SLOT_BYTES);
  objects.forEach((bytes, i) => {
    slots.writeUInt32LE(bytes.length, i * SLOT_BYTES);
    if (!overflows(bytes.length)) slots.set(bytes, i * SLOT_BYTES + SLOT_HEADER_BYTES);
  });
  return slots;
}

/** The rest of a call whose objects do not all fit their slots. Each layout has a block for each rank. */
export interface Overflow {
  send: Uint8Array;
  recv: Uint8Array;
  layouts: { send: Layout; recv: Layout };
}

export class ObjectTransfer {
  /** For each slot that it receives, the rank that sent it. A receive from any rank learns that later. */
  senders: readonly number[] = [];
  /** Why this rank's own objects cannot go. The call must then fail on all ranks. */
  refusal: HcclError | undefined;
  private overflow: Overflow | undefined;

  constructor(
    private readonly comm: HostComm,
    private readonly name: string,
    /** By receiver. */
    private readonly outgoing: readonly (Uint8Array | undefined)[],
    private readonly slots: Uint8Array,
    /** Makes the call's result of the values that have come, and of their senders. */
    private readonly finish: (values: unknown[], senders: readonly number[]) => unknown,
  ) {}

  /** Once the slots have come. It throws if there is no memory for what they announce. */
  makeOverflow(): Overflow {
    const { comm, outgoing, senders } = this;
    const sent = range(comm.size)
      .map((rank) => (this.ownBytesFor(rank) ? undefined : outgoing[rank]))
      .map((bytes) => (bytes && overflows(bytes.length) ? bytes : undefined));
    const distinct = [...new Set(sent)].filter((bytes) => bytes !== undefined);
    const { displs } = packedLayout(distinct.map(({ length }) => length));
    const send = {
      counts: sent.map((bytes) => bytes?.length ?? 0),
      displs: sent.map((bytes) => (bytes ? displs[distinct.indexOf(bytes)] : 0)),
    };
    const counts = range(comm.size).map(() => 0);
    senders.forEach((sender, slot) => {
      const length = this.lengthIn(slot);
      if (length > MAX_OBJECT_BYTES) throw this.unreadable(sender, `it claims to take ${formatBytes(length)}`);
      if (overflows(length) && !this.ownBytesFor(sender)) counts[sender] = length;
    });
    this.overflow = {
      send: distinct.length === 1 ? distinct[0] : Buffer.concat(distinct),
      recv: new Uint8Array(sum(counts)),
      layouts: { send, recv: packedLayout(counts) },
    };
    return this.overflow;
  }

  /** Once all has come. */
  result(): unknown {
    const values = this.senders.map((sender, slot) => {
      try {
        return deserialise(this.ownBytesFor(sender) ?? this.bytesFrom(sender, slot));
      } catch (error) {
        throw this.unreadable(sender, messageOf(error));
      }
    });
    return this.finish(values, this.senders);
  }

  /** Once the slots of a refused call have come. Undefined if that world rank had nothing for this one. */
  causeOfRefusalBy(worldRank: number): string | undefined {
    const sender = this.comm.worldRanks.indexOf(worldRank);
    const slot = this.senders.indexOf(sender);
    return slot < 0 ? undefined : printable(Buffer.from(this.bytesFrom(sender, slot)).toString());
  }

  /** What a rank has for itself in a collective need not travel. */
  private ownBytesFor(rank: number): Uint8Array | undefined {
    return rank === this.comm.rank && this.senders.includes(rank) ? this.outgoing[rank] : undefined;
  }

  private lengthIn(slot: number): number {
    const { buffer, byteOffset } = this.slots;
    return lengthInSlot(new DataView(buffer), byteOffset + slot * SLOT_BYTES);
  }

  private bytesFrom(sender: number, slot: number): Uint8Array {
    const length = this.lengthIn(slot);
    const [all, start] = overflows(length)
      ? [this.overflow!.recv, this.overflow!.layouts.recv.displs[sender]]
      : [this.slots, slot * SLOT_BYTES + SLOT_HEADER_BYTES];
    return all.subarray(start, start + length);
  }

  private unreadable(sender: number, cause: string): HcclError {
    const rank = this.comm.worldRanks[sender];
    const advice = 'It may come from a newer Node than this one';
    const message = `${this.name}: what rank ${rank} sent cannot be read as an object: ${cause.replace(/\.$/, '')}. ${advice}`;
    return new HcclError('HCCL_E_PARA', message, { ranks: [rank] });
  }
}
