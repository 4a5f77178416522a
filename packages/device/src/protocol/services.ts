// What the two threads may ask of each other, outside of streams. Communicators and specs go by numbers that the host
// gives them, so that the host need not wait for an answer before it uses one.
import type { Address, Security, Settings } from '@hccl/settings';
import type { ErrorRecord } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Fabric, Override } from '@hccl/fabric';
import type { Service } from '../rpc.js';
import type { CallSpec } from './call-spec.js';

/** Named values that ranks must agree on: those of a call, or those of the job at `init`. */
export type Signature = Record<string, string>;

export interface JoinConfig {
  rank: number;
  size: number;
  /** Without a table, servers are worked out from host names. */
  topology: Topology | undefined;
  serverIds: string[] | undefined;
  settings: Settings;
  security: Security;
  fabric: Fabric;
  root: Address;
  /** Whether this process listens at the root address. */
  hostsRoot: boolean;
  /** The address that HCCL_IF_IP or HCCL_SOCKET_IFNAME picked. */
  ownAddress: string | undefined;
  /** The ports that it may listen on; undefined for any. */
  ports: number[] | undefined;
  signature: Signature;
  isTraced: boolean;
}

export interface Joined {
  topology: Topology;
  /** By server. Without a table, they are host names. */
  serverIds: string[];
  /** World ranks: all of them, unless a `grow` has left seats vacant. */
  members: number[];
  /** Whether this process has taken a vacant seat of a job that was running. */
  hasRejoined: boolean;
}

/** What came of one attempt to grow. */
export interface GrowthAttempt {
  /** Undefined if it failed. The `id` is the same on all ranks that have the new communicator, and never 0. */
  grown: { id: number; members: number[] } | undefined;
  /** What is left of the time to wait for newcomers. */
  leftMs: number;
}

/** The settings in which a sub-communicator may differ from its parent. */
export type Overrides = Partial<
  Pick<Settings, 'algorithm' | 'algorithmText' | 'deterministic' | 'bufferSizeMiB' | 'execTimeoutMs'>
>;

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

/** The life cycle of communicators. */
export interface CommService {
  join(handle: number, config: JoinConfig): Promise<Joined>;
  /** Listens for a job before its `init`, on the first of the ports that is free, and gives that port. */
  openRoot(host: string, ports: number[], security: Security): Promise<number>;
  /** `name` is the same on all members, and differs for each sub-communicator of the parent. */
  subComm(handle: number, parentHandle: number, name: string, members: readonly number[], overrides: Overrides): void;
  /** Gives the world ranks that go on. */
  shrink(handle: number, oldHandle: number, electorate: readonly number[]): Promise<number[]>;
  /** Forms a new job of a communicator's ranks and those that come. If that fails, so does the old communicator. */
  grow(handle: number, oldHandle: number, waitMs: number): Promise<GrowthAttempt>;
  /** Tells the newcomers that the survivors go on with them. To destroy the communicator tells them the opposite. */
  keepGrowth(handle: number): void;
  /** Whether another survivor says that, within the time. */
  isGrowthKept(handle: number, limitMs: number): Promise<boolean>;
  /** The communicator must have no calls left. */
  destroy(handle: number): Promise<void>;
  /** Also ends a `join` that is under way. */
  abort(handle: number): void;
  /** Fails the communicator on all ranks, because the host cannot stage a call that its peers are in. */
  giveUp(handle: number, message: string): void;
  /** Leaves all jobs in good order. The process is about to exit, and waits until `done` holds 1. */
  leave(done: Int32Array): Promise<void>;
  /** Goes on with an object call. The spec has a block to each rank and one from each, and the host stages them all. */
  overflow(op: number, spec: CallSpec): void;
  /** Has a call that has not started fail on all its ranks. */
  refuse(op: number): void;
  stats(handle: number): Stats;
}

/** For benchmarks. */
export interface MeasureService {
  /** 0 turns pacing off. The job must be paced in full. */
  setDilation(handle: number, dilation: number): void;
  watchAlgorithms(): void;
  /** The algorithm of the last call that had one, since `watchAlgorithms`. */
  lastAlgorithm(handle: number): string;
  /** How far rank 0's clock is ahead of this rank's. */
  clockOffset(handle: number): Promise<number>;
}

/** For tests of users' programs. */
export interface FaultService {
  /** Has the process signal itself in the middle of a call. Calls are counted from 1, over all communicators. */
  trap(call: number, signal: NodeJS.Signals): void;
  /** Drops everything to a world rank from now on. */
  cut(rank: number): void;
  /** Changes the pace of a link, from the next round on. */
  throttle(override: Override): void;
}

/** What the engine may ask of the host. */
export interface HostService {
  onCommFailed(handle: number, error: ErrorRecord): void;
  /** Whether nothing but the device could lead the host to make another call. A busy host does not answer. */
  isIdle(): Promise<boolean>;
}

export const COMM_SERVICE: Service<CommService> = { name: 'comm' };
export const MEASURE_SERVICE: Service<MeasureService> = { name: 'measure' };
export const FAULT_SERVICE: Service<FaultService> = { name: 'fault' };
export const HOST_SERVICE: Service<HostService> = { name: 'host' };

const DRAIN_MS_WITHOUT_HEARTBEATS = 60_000;
const DRAIN_SLACK_MS = 1000;

/** How long a rank that leaves waits for its peers to read what it sent. One may be paused for a heartbeat timeout. */
export function drainLimitMs({ heartbeatTimeoutMs }: Settings): number {
  return (heartbeatTimeoutMs === Infinity ? DRAIN_MS_WITHOUT_HEARTBEATS : heartbeatTimeoutMs) + DRAIN_SLACK_MS;
}
