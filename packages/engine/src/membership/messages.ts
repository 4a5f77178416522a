import * as z from 'zod/mini';
import { faultSchema } from './fault.js';

const rank = z.uint32();

/** `pair` is the sender and receiver of point-to-point calls, in world ranks. */
const channel = { comm: z.number(), pair: z.nullable(z.tuple([rank, rank])) };
/** One call, as all its ranks know it. */
const callId = z.object({ ...channel, seq: z.number() });
/** The first and last number of each run of calls that a rank has started. */
const startedCalls = z.object({ ...channel, runs: z.array(z.tuple([z.number(), z.number()])) });

const answer = z.object({
  rank,
  /** Null until it has made the call. */
  signature: z.nullable(z.record(z.string(), z.string())),
  started: z.boolean(),
  /** Its stalled calls, and whom each waits for. */
  stalls: z.array(z.object({ call: callId, title: z.string(), awaited: z.array(rank) })),
  channels: z.array(startedCalls),
  /** Some call, kernel or copy of its own is under way. */
  moving: z.boolean(),
  /** Its host has nothing left that could make another call. */
  idle: z.boolean(),
  progress: z.number(),
});

/** These reach every rank, each passing them on. */
const news = z.discriminatedUnion('type', [
  z.object({ type: z.literal('fault'), fault: faultSchema }),
  z.object({ type: z.literal('suspect'), rank }),
  z.object({ type: z.literal('alive') }),
  z.object({
    type: z.literal('census'),
    call: callId,
    purpose: z.enum(['mismatch', 'timeout', 'warning', 'deadlock']),
  }),
]);

export const messageSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ping'), sent: z.number() }),
  z.object({ type: z.literal('pong'), sent: z.number(), time: z.number() }),
  z.object({ type: z.literal('bye') }),
  z.object({ type: z.literal('dial'), epoch: z.number() }),
  z.object({ type: z.literal('ask'), call: callId }),
  z.object({ type: z.literal('status'), call: callId, digest: z.nullable(z.number()), closed: z.boolean() }),
  z.object({ type: z.literal('news'), id: z.string(), origin: rank, news }),
  z.object({ type: z.literal('answer'), id: z.string(), answer }),
  z.object({ type: z.literal(['vote', 'poll', 'abstain']), comm: z.number() }),
  z.object({ type: z.literal('decision'), comm: z.number(), members: z.array(rank), problem: z.string() }),
]);

export type Message = z.infer<typeof messageSchema>;
export type News = z.infer<typeof news>;
export type CallId = z.infer<typeof callId>;
export type StartedCalls = z.infer<typeof startedCalls>;
export type Answer = z.infer<typeof answer>;

export const channelKey = ({ comm, pair }: CallId | StartedCalls): string => `${comm} ${pair}`;
export const callKey = (call: CallId): string => `${channelKey(call)} ${call.seq}`;
