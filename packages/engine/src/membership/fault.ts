// A fault is a failure as the ranks tell it to each other: the error that users will see, and what it applies to.
import * as v from 'valibot';
import type { ErrorRecord } from '@hccl/base';
import { finite, uint32 } from '@hccl/link';

const ranks = v.array(uint32);

export const errorSchema = v.object({
  code: v.picklist(['HCCL_E_PARA', 'HCCL_E_REMOTE', 'HCCL_E_TIMEOUT', 'HCCL_E_INTERNAL', 'HCCL_E_OOM']),
  diagnostic: v.nullable(v.string()),
  message: v.string(),
  /** The world ranks at fault. */
  ranks,
});

export const faultSchema = v.object({
  ...errorSchema.entries,
  /** The fault fails this communicator, whoever is in it. */
  comm: v.nullable(finite),
  /** Every communicator fails that holds a rank at fault and is, or comes from, one of these. Null is any. */
  within: v.nullable(v.array(finite)),
  /** Who must stay out of a `shrink`. */
  excludes: ranks,
  /** Set if the ranks at fault are no longer there. The silent may be alive, and frozen or cut off. */
  gone: v.nullable(v.picklist(['dead', 'silent', 'left'])),
});

export type FatalError = v.InferOutput<typeof errorSchema>;
export type Fault = v.InferOutput<typeof faultSchema>;
export type Absence = NonNullable<Fault['gone']>;

/** By default it fails every communicator that holds one of the ranks, and keeps them out of a `shrink`. */
export function remoteFault(ranks: number[], message: string, rest: Partial<Fault> = {}): Fault {
  return {
    code: 'HCCL_E_REMOTE',
    diagnostic: null,
    message,
    ranks,
    comm: null,
    within: null,
    excludes: ranks,
    gone: null,
    ...rest,
  };
}

/** A rank has run out of something that a connection needs. */
export const shortageFault = (rank: number, shortage: string): Fault =>
  remoteFault([rank], `rank ${rank} cannot open a connection: ${shortage}`, { diagnostic: 'EI0007' });

export const fatalRecord = ({ code, diagnostic, message, ranks }: FatalError): ErrorRecord => ({
  code,
  diagnostic: diagnostic ?? undefined,
  message,
  ranks,
  fatal: true,
});
