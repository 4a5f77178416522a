// Why a connection to another rank could not be opened. The kind decides whether to try again, and whom to blame.
import { systemCode } from '@hccl/base';
import { shortageIn } from './transport/shortage.js';

export type DialFailure =
  /** Nothing listens there. */
  | 'refused'
  /** The connection ended early. */
  | 'dropped'
  /** There is no answer at all. */
  | 'unreachable'
  /** This process has run out of something, which says nothing about the peer. */
  | 'local'
  /** The two ends have different tokens. */
  | 'token'
  /** Only one of them uses TLS. */
  | 'tls'
  | Refusal;

/** How a listener turns away a dialler that knows the token. */
export const REFUSALS = [
  // The listener is not ready yet.
  'retry',
  // Another process has the dialler's rank, or the job has started without that rank.
  'duplicateRank',
  // The dialler belongs to another job.
  'wrongJob',
  // The job that the dialler would rejoin has no seat for it now.
  'noVacancy',
  // The data link was opened before, or its communicator has been destroyed.
  'staleLink',
] as const;
export type Refusal = (typeof REFUSALS)[number];

const NO_ANSWER = 'no answer';
/** What OpenSSL makes of an answer in plain HTTP, by its version. */
const NOT_TLS = /wrong version number|packet length too long/;

export class DialError extends Error {
  constructor(
    readonly kind: DialFailure,
    message: string,
  ) {
    super(message);
  }

  /** An overloaded machine, or a paused peer, may be the cause. */
  get timedOut(): boolean {
    return this.message === NO_ANSWER;
  }

  static timeout(): DialError {
    return new DialError('unreachable', NO_ANSWER);
  }

  static from(error: Error): DialError {
    if (error instanceof DialError) return error;
    const shortage = shortageIn(error);
    if (shortage) return new DialError('local', shortage);
    const code = systemCode(error);
    // A handshake's failure has the code EPROTO if a write was waiting for it.
    if (code === 'EPROTO' || code?.startsWith('ERR_SSL_'))
      return NOT_TLS.test(error.message)
        ? new DialError('tls', 'it does not use TLS')
        : new DialError('token', 'it has another token');
    if (code === 'ECONNREFUSED') return new DialError('refused', 'connection refused');
    if (code === undefined || code === 'ECONNRESET' || code === 'EPIPE') return new DialError('dropped', error.message);
    if (code === 'ENOTFOUND' || code === 'EAI_AGAIN') return new DialError('unreachable', 'the name does not resolve');
    return new DialError('unreachable', code);
  }
}
