// What a rank and the root say to each other during `init`.
import * as v from 'valibot';
import { MAX_RANKS } from '@hccl/cluster';
import { uint32 } from '@hccl/link';
import { errorSchema } from '../membership/fault.js';

const MAX_NAME_LENGTH = 255;
const name = v.pipe(v.string(), v.maxLength(MAX_NAME_LENGTH));

/** Where a rank listens. An empty host means the root's, at whatever address each rank reached it. */
const member = v.object({ host: name, port: uint32, hostname: name });

export const joinSchema = v.variant('type', [
  // To the root. `who` asks which ranks are late, and `ready` says that the sender has reached its neighbours.
  v.object({
    type: v.literal('register'),
    member,
    size: v.pipe(uint32, v.maxValue(MAX_RANKS)),
    facts: v.record(v.string(), v.string()),
  }),
  v.object({ type: v.literal('who') }),
  v.object({ type: v.literal('ready') }),
  // From the root.
  v.object({ type: v.literal('roster'), session: v.string(), members: v.array(member) }),
  v.object({ type: v.literal('absent'), ranks: v.array(uint32) }),
  v.object({ type: v.literal('go') }),
  // Either way.
  v.object({ type: v.literal('failed'), error: errorSchema }),
]);

export type JoinMessage = v.InferOutput<typeof joinSchema>;
export type JoinMessageOf<K extends JoinMessage['type']> = JoinMessage & { type: K };
