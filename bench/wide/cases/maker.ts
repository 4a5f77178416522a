import { isDeepStrictEqual } from 'node:util';
import type { Communicator } from 'hccl-node';
import type { Case } from '../../drivers/obey.js';

/** Each prepares a case on one rank. */
export type Makers = Record<string, (comm: Communicator, bytes: number, ...args: string[]) => Case | Promise<Case>>;

/** A case whose call gives its result. */
export const giving = (expected: unknown, call: Case['call']): Case => ({
  call,
  check: async () => Number(!isDeepStrictEqual(await call(), expected)),
});

export const range = (length: number): number[] => [...Array(length).keys()];
