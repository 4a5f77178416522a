// A schedule is plain data: who sends which slices to whom at each step. It is what gets proved, compared between
// ranks, and lowered to a plan, whatever wrote it.
import { fingerprint, HcclError } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { type Problem, traitsOf } from './collectives.js';
import type { Slices } from './slices.js';

export interface Transfer {
  /** `collect` holds the payload until the step ends, and then reduces all contributions in rank order. */
  action: 'send' | 'recv' | 'reduce' | 'collect';
  peer: number;
  slices: Slices;
  /** The lower member's value is always the left operand, so that partners get the same bits. */
  peerFirst: boolean;
  /** Where a plug-in wrote it, if that was asked for. */
  origin?: string;
}

/** One rank's part in a step. Sends read the data as it was before the step; receives then apply in order. */
export interface Step {
  transfers: Transfer[];
  /** Its sends wait for all earlier steps, not only for the data they carry. */
  fenced: boolean;
}

export interface Schedule {
  /** The name of what wrote it. */
  algorithm: string;
  problem: Problem;
  /** By rank. */
  steps: Step[][];
}

/** Equal for schedules that move the same slices in the same way, whatever their names. */
export const hashOf = ({ steps }: Schedule): string => fingerprint(steps.map(fingerprint));

export function brokenAlgorithm(name: string, { collective, topology, root }: Problem, flaw: string): HcclError {
  const where = `${collective} on ${shapeOf(topology)} ranks${traitsOf(collective).rooted ? ` with root ${root}` : ''}`;
  return new HcclError('HCCL_E_PARA', `algorithm ${name} is broken for ${where}: ${flaw}`);
}
