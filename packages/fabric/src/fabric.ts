// What a fabric is: the figures of the hardware that is emulated. It has the shape of a fabric file, with all that the
// file leaves to a preset filled in.

/** Innermost first. */
export const LEVEL_NAMES = ['intraServer', 'interGroup', 'interServer', 'interPod'] as const;
export type LevelName = (typeof LEVEL_NAMES)[number];

/** How a fabric names calls. The V forms go with their plain ones. */
export const CALL_NAMES = [
  'allreduce',
  'reducescatter',
  'allgather',
  'broadcast',
  'reduce',
  'scatter',
  'gather',
  'alltoall',
  'sendrecv',
] as const;
export type CallName = (typeof CALL_NAMES)[number];

/** HCCL as it runs on one of three products, or NCCL. */
export const LIBRARIES = ['a2', 'a3', '910a', 'nccl'] as const;
export type Library = (typeof LIBRARIES)[number];

export interface Rates {
  /** 10⁹ bytes a second, each way. */
  bandwidthGBps: number;
  latencyUs: number;
}

/** What it costs to get transfers going. Unlike latency, these hold the sender's port, so nothing hides them. */
export interface Startup {
  /** Once for each step that sends through the port. */
  stepUs?: number;
  /** Once for each peer that a step sends to. */
  peerUs?: number;
  /** The size of a transfer that gets half the rate. One of b bytes takes 1 + √(rampBytes ÷ b) times as long. */
  rampBytes?: number;
}

export interface Level extends Rates, Startup {
  /** The kind of link, such as `hccs`, `roce` or `pcie`. */
  link: string;
}

/** A degraded pair or, with one rank, all of its ports. */
export interface Override extends Partial<Rates> {
  ranks: number[];
  level?: LevelName;
}

export interface Leaf {
  /** How many servers share a leaf switch, or the `server_id`s on each. */
  servers: number | string[][];
  /** It has one of these two. */
  uplinkGBps?: number;
  oversubscription?: number;
  latencyUs?: number;
}

export interface LevelInRegime extends Startup {
  /** The share of the level's bandwidth that such calls get. */
  efficiency?: number;
}

/** A library runs other code for small calls than for large ones, and for each collective. A regime has its figures. */
export interface Regime extends Partial<Record<LevelName, LevelInRegime>> {
  collectives?: CallName[];
  /** How many servers the communicator spans. */
  servers?: 'one' | 'several';
  upToRanks?: number;
  upToBytesPerRank?: number;
  callUs?: number;
  /** What stands in for NCCL's all-reduce. */
  ncclAlgo?: 'ring' | 'tree';
}

/** One sweep of sizes on real hardware, to which a fabric was fitted. */
export interface FittedLog {
  file: string;
  collective: CallName;
  shape: string;
  minBytes: number;
  maxBytes: number;
  errorPercent: number;
}

export interface Fabric {
  /** The preset's name or the file's path. */
  name: string;
  /** False for `none`, whose figures only serve estimates. */
  paced: boolean;
  library?: Library;
  callUs?: number;
  /** With `onePort`, traffic to other servers on the same kind of link leaves by the same port. */
  intraServer: Level & { wiring: 'mesh' | 'switch'; onePort?: boolean };
  interServer: Level & { nicsPerServer?: number };
  groupSize?: number;
  interGroup?: Level;
  interPod?: Level;
  hostLink?: Level;
  leaf?: Leaf;
  overrides: Override[];
  /** The first that matches a call applies to it. */
  regimes: Regime[];
  fittedTo: FittedLog[];
  /** Set if the logs fixed the figures of these collectives only, and left the rest as they were. */
  fittedOnly?: CallName[];
  /** Whether some figure has been changed since the fit. */
  isAltered: boolean;
  /** What else has changed with the figures that were set, for an answer to say. */
  sideEffect?: string;
}
