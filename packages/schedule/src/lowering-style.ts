// Paced links should behave as hardware does, and unpaced ones should be fast on real sockets. All that this changes in
// a plan is decided here.
import { KIB } from '@hccl/base';
import { UNPACED_CHUNK_BYTES } from './waves.js';

export interface LoweringStyle {
  chunkBytes: number;
  /** The chunks of one transfer wait for each other, to share a write, if none is larger than this. */
  maxBatchedBytes: number;
  /** How many waves may be under way at once. Undefined runs the round in one piece. */
  wavesInFlight: number | undefined;
  /** Whether a root may hold its data back until it has heard from all. That costs time, and saves frames. */
  rootHearsFirst: boolean;
}

/** Chunks are small, so that steps overlap as they do in hardware. */
const PACED_STYLE: LoweringStyle = {
  chunkBytes: 128 * KIB,
  maxBatchedBytes: 0,
  wavesInFlight: undefined,
  rootHearsFirst: false,
};

/** A second wave keeps a network busy while a rank works on the first. */
export const UNPACED_STYLE: LoweringStyle = {
  chunkBytes: UNPACED_CHUNK_BYTES,
  maxBatchedBytes: 32 * KIB,
  wavesInFlight: 2,
  rootHearsFirst: true,
};

/** What real ranks know of the machine that they run on. */
export interface Hosting {
  /** A second wave would only push the first out of the caches. This changes no chunk, so ranks may differ in it. */
  isOneMachine?: boolean;
  /** The links are paced, but faster than the machine, so small chunks would only add system calls. */
  outrunsMachine?: boolean;
}

export function loweringStyleFor({ paced }: { paced: boolean }, hosting: Hosting = {}): LoweringStyle {
  if (paced) return hosting.outrunsMachine ? { ...PACED_STYLE, chunkBytes: UNPACED_CHUNK_BYTES } : PACED_STYLE;
  return hosting.isOneMachine ? { ...UNPACED_STYLE, wavesInFlight: 1 } : UNPACED_STYLE;
}
