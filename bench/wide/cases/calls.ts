// Calls on arrays, alone and in groups.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Communicator } from 'hccl-node';
import { collective } from '../../drivers/collectives.js';
import type { Case } from '../../drivers/obey.js';
import { type Makers, range } from './maker.js';

export const barrier = (comm: Communicator, call: Case['call']): Case => ({
  call,
  /** No rank may leave before the last has come. All share one machine, and so one clock. */
  async check() {
    if (comm.rank === comm.size - 1) await sleep(20);
    const came = BigInt64Array.of(process.hrtime.bigint());
    await call();
    const left = process.hrtime.bigint();
    await comm.allReduce(came, { op: 'max' });
    return Number(left < came[0]);
  },
});

export const CALLS: Makers = {
  plain: (comm, bytes, name) => collective(comm, name, bytes, { plain: true }),
  device: (comm, bytes, name) => collective(comm, name, bytes, {}),
  barrier: (comm) => barrier(comm, () => comm.barrier()),

  /** Many calls of one size, in a group or awaited one by one. */
  many(comm, bytes, name, count, memory, manner) {
    const members = range(Number(count)).map(() => collective(comm, name, bytes, { plain: memory === 'plain' }));
    async function each<T>(start: (member: Case) => T): Promise<T[]> {
      const results: T[] = [];
      if (manner === 'group') await comm.group(() => members.forEach((member) => results.push(start(member))));
      else for (const member of members) results.push(await start(member));
      return results;
    }
    return {
      call: () => each((member) => member.call()),
      check: async () => Math.max(...(await Promise.all(await each((member) => member.check())))),
      free: () => members.forEach((member) => member.free!()),
    };
  },
};
