// What a rank and the root say to each other during `init` and `grow`.
import * as v from 'valibot';
import { MAX_RANKS } from '@hccl/cluster';
import { uint32 } from '@hccl/link';
import { errorSchema } from '../membership/fault.js';

const MAX_NAME_LENGTH = 255;
const name = v.pipe(v.string(), v.maxLength(MAX_NAME_LENGTH));

/**
 * Where a rank listens. An empty host means the root's, at whatever address each rank reached it. A rank of any release
 * must be able to register, so that it is told of its wire version, and so a field that is added must be optional.
 */
const member = v.object({ host: name, port: uint32, hostname: name, cores: v.optional(uint32, 0) });

/** What a survivor knows of the job that is to grow. */
const growth = v.object({
  /** The same on all survivors, and another for each attempt. */
  attempt: v.string(),
  survivors: v.array(uint32),
  /** For each seat, the host name by which the first `init` placed it. */
  servers: v.array(name),
});

export const joinSchema = v.variant('type', [
  // To the root. `who` asks which ranks are late, `due` says that a survivor will wait no longer, and `ready` that the
  // sender has reached its neighbours.
  v.object({
    type: v.literal('register'),
    member,
    size: v.pipe(uint32, v.maxValue(MAX_RANKS)),
    facts: v.record(v.string(), v.string()),
    growth: v.nullable(growth),
  }),
  v.object({ type: v.literal('who') }),
  v.object({ type: v.literal('due') }),
  v.object({ type: v.literal('ready') }),
  // From the root. A vacant seat has no member, and `again` tells a newcomer that this attempt to grow has failed.
  v.object({
    type: v.literal('roster'),
    session: v.string(),
    members: v.array(v.nullable(member)),
    growth: v.nullable(growth),
  }),
  v.object({ type: v.literal('again') }),
  v.object({ type: v.literal('absent'), ranks: v.array(uint32) }),
  v.object({ type: v.literal('go') }),
  // Either way.
  v.object({ type: v.literal('failed'), error: errorSchema }),
]);

export type Growth = v.InferOutput<typeof growth>;
export type JoinMessage = v.InferOutput<typeof joinSchema>;
export type JoinMessageOf<K extends JoinMessage['type']> = JoinMessage & { type: K };
