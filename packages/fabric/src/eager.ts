// Which messages may leave before their receive is posted. Flow control and the simulator both go by this.
import { MIB } from '@hccl/base';

/** Counted for each frame, so that a flood of empty ones is bounded too. */
const FRAME_COST = 256;
/** A message of one MiB is still eager, with the cost of its frames. */
export const EAGER_LIMIT = MIB + 16 * FRAME_COST;

export const costOf = (bytes: number, chunks: number): number => bytes + chunks * FRAME_COST;
