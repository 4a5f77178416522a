// Three messages by which both ends prove that they know the token, without sending it:
//   listener: challenge      dialler: nonce, proof, hello      listener: proof, answer
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import * as z from 'zod/mini';
import { pack, unpack } from './codec.js';
import { shortageIn } from './shortage.js';

const SIZE = 32;
const NO_ANSWER = 'no answer';
/** The close code for a wrong proof. */
export const WRONG_TOKEN = 4401;
export const HANDSHAKE_MS = 10_000;

const helloSchema = z.object({
  purpose: z.enum(['join', 'control', 'data', 'probe']),
  /** JOB_ID when joining, and afterwards the session that the root drew. */
  job: z.string(),
  from: z.uint32(),
  to: z.uint32(),
  epoch: z.number(),
  /** Tells a process that calls `init` again from another with the same rank. */
  process: z.string(),
});

const answerSchema = z.object({
  /** `later` asks the dialler to try again; `taken` says that the place is held by another process. */
  verdict: z.enum(['welcome', 'later', 'taken', 'stranger']),
  reason: z.string(),
  /** On the listener's clock. */
  time: z.number(),
});

export type Hello = z.infer<typeof helloSchema>;
export type Answer = z.infer<typeof answerSchema>;

export class DialError extends Error {
  constructor(
    /**
     * `refused`: nothing listens there. `dropped`: the connection ended early. `unreachable`: no answer at all.
     * `local`: this process has run out of something, which says nothing about the peer.
     */
    readonly kind: 'refused' | 'dropped' | 'unreachable' | 'local' | 'token' | Exclude<Answer['verdict'], 'welcome'>,
    message: string,
  ) {
    super(message);
  }

  /** An overloaded machine may be the cause. */
  get timedOut(): boolean {
    return this.message === NO_ANSWER;
  }

  static timeout(): DialError {
    return new DialError('unreachable', NO_ANSWER);
  }

  static from(error: Error & { code?: string }): DialError {
    if (error instanceof DialError) return error;
    const shortage = shortageIn(error);
    if (shortage) return new DialError('local', shortage);
    if (error.code === 'ECONNREFUSED') return new DialError('refused', 'connection refused');
    if (error.code === undefined || ['ECONNRESET', 'EPIPE'].includes(error.code))
      return new DialError('dropped', error.message);
    const unresolved = ['ENOTFOUND', 'EAI_AGAIN'].includes(error.code);
    return new DialError('unreachable', unresolved ? 'the name does not resolve' : error.code);
  }
}

const sign = (token: string, role: string, ...parts: Uint8Array[]): Buffer =>
  parts.reduce((hmac, part) => hmac.update(part), createHmac('sha256', token).update(role)).digest();

export const newChallenge = (): Buffer => randomBytes(SIZE);

export interface Dialling {
  message: Buffer;
  /** Gives the listener's time, or throws a `DialError`. */
  check(reply: Uint8Array): number;
}

export function answerChallenge(token: string, challenge: Uint8Array, hello: Hello): Dialling {
  const [nonce, body] = [randomBytes(SIZE), pack(hello)];
  const proof = sign(token, 'dialler', challenge, nonce, body);
  return {
    message: Buffer.concat([nonce, proof, body]),
    check(reply) {
      const sealed = reply.subarray(SIZE);
      const proven =
        reply.length > SIZE && timingSafeEqual(reply.subarray(0, SIZE), sign(token, 'listener', proof, sealed));
      const answer = proven ? unpack(answerSchema, sealed) : undefined;
      if (!answer) throw new DialError('token', 'it does not know the token');
      if (answer.verdict !== 'welcome') throw new DialError(answer.verdict, answer.reason);
      return answer.time;
    },
  };
}

export interface Admission {
  hello: Hello;
  seal(answer: Answer): Buffer;
}

/** Undefined for a wrong proof. The hello is decoded only after the proof has passed. */
export function checkProof(token: string, challenge: Uint8Array, message: Uint8Array): Admission | undefined {
  if (message.length <= 2 * SIZE) return undefined;
  const [nonce, proof, body] = [
    message.subarray(0, SIZE),
    message.subarray(SIZE, 2 * SIZE),
    message.subarray(2 * SIZE),
  ];
  const hello = timingSafeEqual(proof, sign(token, 'dialler', challenge, nonce, body)) && unpack(helloSchema, body);
  if (!hello) return undefined;
  return {
    hello,
    seal(answer) {
      const sealed = pack(answer);
      return Buffer.concat([sign(token, 'listener', proof, sealed), sealed]);
    },
  };
}
