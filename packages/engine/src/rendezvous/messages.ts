import * as z from 'zod/mini';
import { errorSchema } from '../membership/fault.js';

/** An empty host means the root's, at whatever address each rank reached it. */
const member = z.object({
  host: z.string().check(z.maxLength(255)),
  port: z.uint32(),
  hostname: z.string().check(z.maxLength(255)),
});

export const joinSchema = z.discriminatedUnion('type', [
  // To the root.
  z.object({
    type: z.literal('register'),
    member,
    size: z.uint32().check(z.lte(65536)),
    facts: z.record(z.string(), z.string()),
  }),
  z.object({ type: z.literal(['who', 'ready', 'go']) }),
  // From the root.
  z.object({ type: z.literal('roster'), session: z.string(), members: z.array(member) }),
  z.object({ type: z.literal('absent'), ranks: z.array(z.uint32()) }),
  // Either way.
  z.object({ type: z.literal('failed'), error: errorSchema }),
]);

export type JoinMessage = z.infer<typeof joinSchema>;
export type Member = z.infer<typeof member>;
