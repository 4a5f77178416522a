// Three messages by which both ends of a connection prove that they know the token, without sending it:
//   listener: challenge      dialler: nonce, proof, hello      listener: proof, answer
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import * as v from 'valibot';
import type { Address } from '@hccl/settings';
import { finite, pack, uint32, unpack } from './codec.js';
import { DialError, REFUSALS } from './dial-error.js';

/** Of a challenge, a nonce and a proof. */
const FIELD_BYTES = 32;
/** The close code for a wrong proof. */
export const WRONG_TOKEN = 4401;
export const HANDSHAKE_MS = 10_000;

/**
 * Why a rank dials the root: to `join` a job that is forming, to `rejoin` one that runs, for `either` of those, or as a
 * survivor in `grow`.
 */
export const INTENTS = ['join', 'rejoin', 'either', 'grow'] as const;
export type Intent = (typeof INTENTS)[number];

export const isIntent = (purpose: string): purpose is Intent => INTENTS.includes(purpose as Intent);

const helloSchema = v.object({
  purpose: v.picklist([...INTENTS, 'control', 'data', 'probe', 'lifeline']),
  /** JOB_ID when joining, and afterwards the session that the root drew. */
  job: v.string(),
  /** When joining: the launcher's name for the job, if it has one. */
  launch: v.optional(v.string()),
  from: uint32,
  to: uint32,
  epoch: finite,
  /** Tells a process that calls `init` again from another with the same rank. */
  process: v.string(),
});

const answerSchema = v.object({
  verdict: v.picklist(['welcome', ...REFUSALS]),
  reason: v.string(),
  /** On the listener's clock. */
  time: finite,
});

export type Hello = v.InferOutput<typeof helloSchema>;
type Answer = v.InferOutput<typeof answerSchema>;

/** Whom to dial, and what to say there. */
export interface Dial {
  address: Address;
  token: string;
  hello: Hello;
}

function sign(token: string, role: 'dialler' | 'listener', ...parts: Uint8Array[]): Buffer {
  const hmac = createHmac('sha256', token).update(role);
  for (const part of parts) hmac.update(part);
  return hmac.digest();
}

export const newChallenge = (): Buffer => randomBytes(FIELD_BYTES);

/** The dialler's side, once it has the challenge. */
export interface ChallengeResponse {
  message: Buffer;
  /** Reads the listener's last message. Gives the listener's time, or throws a `DialError`. */
  readAnswer(message: Uint8Array): number;
}

export function answerChallenge(token: string, challenge: Uint8Array, hello: Hello): ChallengeResponse {
  const nonce = randomBytes(FIELD_BYTES);
  const packedHello = pack(hello);
  const ownProof = sign(token, 'dialler', challenge, nonce, packedHello);
  return {
    message: Buffer.concat([nonce, ownProof, packedHello]),
    readAnswer(message) {
      const proof = message.subarray(0, FIELD_BYTES);
      const packed = message.subarray(FIELD_BYTES);
      const isProven = packed.length > 0 && timingSafeEqual(proof, sign(token, 'listener', ownProof, packed));
      const answer = isProven ? unpack(answerSchema, packed) : undefined;
      if (!answer) throw new DialError('token', 'it does not know the token');
      if (answer.verdict !== 'welcome') throw new DialError(answer.verdict, answer.reason);
      return answer.time;
    },
  };
}

/** The listener's side, once the dialler has proved itself. */
export interface ProvenHello {
  hello: Hello;
  /** Makes the last message. */
  seal(answer: Answer): Buffer;
}

/** Undefined for a wrong proof. The hello is decoded only after the proof has passed. */
export function checkProof(token: string, challenge: Uint8Array, message: Uint8Array): ProvenHello | undefined {
  const nonce = message.subarray(0, FIELD_BYTES);
  const proof = message.subarray(FIELD_BYTES, 2 * FIELD_BYTES);
  const packedHello = message.subarray(2 * FIELD_BYTES);
  if (packedHello.length === 0) return undefined;
  if (!timingSafeEqual(proof, sign(token, 'dialler', challenge, nonce, packedHello))) return undefined;
  const hello = unpack(helloSchema, packedHello);
  if (!hello) return undefined;
  return {
    hello,
    seal(answer) {
      const packed = pack(answer);
      return Buffer.concat([sign(token, 'listener', proof, packed), packed]);
    },
  };
}
