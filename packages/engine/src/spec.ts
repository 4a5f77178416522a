// What the host tells the engine about calls and jobs.
import type { Address, Settings, Topology } from '@hccl/cluster';
import type { DType, ReduceOp } from '@hccl/device';
import type { Collective } from '@hccl/schedule';

export type CallKind = Collective | 'barrier' | 'split' | 'send' | 'recv';

/** The blocks of one buffer, in elements. */
export interface Layout {
  counts: readonly number[];
  displs: readonly number[];
}

export const NO_BLOCKS: Layout = { counts: [], displs: [] };

/** Everything about a call but its addresses. It crosses to the device thread once, however often it is made. */
export interface CallSpec {
  kind: CallKind;
  dtype: DType;
  op: ReduceOp;
  /** The root, or the peer. */
  root: number;
  /** Undefined leaves it to HCCL_ALGO. */
  algorithm: string | undefined;
  /** Elements in each block. In an allToAllV the ranks must first tell each other, and this is 0. */
  counts: number | readonly number[];
  send: Layout;
  recv: Layout;
  /** How many elements of each block one round takes. */
  perRound: number;
  /** Describes the calls of a group that this one stands for. */
  fused?: string;
}

/** Flags of a CALL record, whose fields are: id, op before, spec, send address, receive address, timeout, flags. */
export const SEND_STAGED = 1;
export const RECV_STAGED = 2;
/** Before each round, the host must stage it. */
export const GATED = 4;
/** The first round is staged already. */
export const PRESTAGED = 8;
/** Its result goes to shared memory, where a kernel may look next. So it ends only once the host has put it there. */
export const SHARED_RESULT = 16;

/** In place of a round's number: the host must copy the last round's result out, and nothing in. */
export const NO_ROUND = -1;

/** Where each block of one round lies in a staging buffer, in elements, and then the buffer's length. */
export function stagedOffsets({ counts }: Layout, perRound: number): number[] {
  const offsets = [0];
  for (const count of counts) offsets.push(offsets[offsets.length - 1] + Math.min(count, perRound));
  return offsets;
}

/** The calls of a group that one call stands for. They are its parts, and lie end to end in each of its blocks. */
export interface BundleSpec {
  /** For each part, where in a block it ends, in elements. */
  ends: number[];
  /** Copies in device memory before and after the parts run, as quadruples of (part, to, from, bytes). */
  before: Float64Array;
  after: Float64Array;
  /** The parts that, on this rank, cannot run together with those before them. */
  cuts: number[];
  /** The ops that hold the places of parts which other calls need, or which need others. By part. */
  gates: { part: number; id: number }[];
}

/** The settings in which a sub-communicator may differ from its parent. */
export type Overrides = Partial<
  Pick<Settings, 'algorithm' | 'algorithmText' | 'deterministic' | 'bufferSizeMiB' | 'execTimeoutMs'>
>;

/** Named values that all ranks must agree on. */
export type Facts = Record<string, string>;

export interface JoinConfig {
  rank: number;
  size: number;
  /** Without a table, servers are worked out from host names. */
  topology: Topology | undefined;
  settings: Settings;
  root: Address;
  /** Whether this process listens at the root address. */
  hostsRoot: boolean;
  /** The address that HCCL_IF_IP or HCCL_SOCKET_IFNAME picked. */
  ownAddress: string | undefined;
  ports: number[] | undefined;
  facts: Facts;
  traceDirectory: string | undefined;
}

export interface LinkStats {
  peer: number;
  /** Such as `hccs`, `roce` or `pcie`. */
  kind: string;
  bytesSent: number;
  bytesReceived: number;
}

export interface Stats {
  /** This communicator's payload so far, for each peer that it has exchanged any with. */
  links: LinkStats[];
  /** Whether, since the last `stats()`, the machine failed to keep the fabric's pace in some call. */
  hostBound: boolean;
}

/** How long a rank that leaves waits for its peers to read what it sent. One may be paused for a heartbeat timeout. */
export const drainLimitMs = ({ heartbeatTimeoutMs }: Settings): number =>
  (heartbeatTimeoutMs === Infinity ? 60_000 : heartbeatTimeoutMs) + 1000;
