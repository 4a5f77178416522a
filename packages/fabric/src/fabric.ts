// What a fabric is: the figures of the hardware that is emulated. It has the shape of a fabric file, with all that the
// file leaves to a preset filled in.
import type { CallName, FittedLog, LIBRARIES, Override, Regime } from './fabric-schema.js';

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

export interface Leaf {
  /** How many servers share a leaf switch, or the `server_id`s on each. */
  servers: number | string[][];
  /** A leaf has one of these two. */
  uplinkGBps?: number;
  oversubscription?: number;
  latencyUs?: number;
}

export interface Fabric {
  /** The preset's name or the file's path. */
  name: string;
  /** False for `none`, whose figures only serve estimates. */
  paced: boolean;
  library?: (typeof LIBRARIES)[number];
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
