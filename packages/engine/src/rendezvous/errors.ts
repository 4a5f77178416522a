// The errors of `init` that more than one of its parts can meet.
import { fromRecord, type HcclError } from '@hccl/base';
import { type FatalError, fatalRecord, shortageFault } from '../membership/fault.js';

export const PORT_ADVICE = 'Give each job a port of its own with HCCL_ROOT (host:port) or HCCL_IF_BASE_PORT';

export const initError = (code: FatalError['code'], message: string, ranks: number[]): FatalError => ({
  code,
  diagnostic: 'EI0015',
  message,
  ranks,
});

export const goneDuringInit = (rank: number): FatalError =>
  initError('HCCL_E_REMOTE', `rank ${rank} is gone: it was killed or exited during init`, [rank]);

/** Not an error for the user: a newcomer's attempt has failed through no fault of its own, and it must dial again. */
export class TryAgain extends Error {}

export const thrownFor = (error: FatalError): HcclError => fromRecord(fatalRecord(error));

export const shortageError = (rank: number, shortage: string): HcclError => thrownFor(shortageFault(rank, shortage));
