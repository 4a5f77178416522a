// HCCL_TLS on real sockets.
import { expect, test } from 'vitest';
import { byHand, freePort, onRanks, reportOf } from './support/index.js';

test('ranks that differ in TLS, or in its key, are told so at once', async () => {
  const meet = async (root, other) => {
    const shared = { HCCL_ROOT: `127.0.0.1:${await freePort()}`, RANK_SIZE: '2', HCCL_TOKEN: 'one' };
    byHand({ ...shared, RANK_ID: '0', ...root });
    return (await reportOf(byHand({ ...shared, RANK_ID: '1', ...other }))).message;
  };
  const on = { HCCL_TLS: '1' };
  expect(await meet(on, {})).toMatch('it uses TLS. All ranks need the same HCCL_TLS');
  expect(await meet({}, on)).toMatch('it does not use TLS. All ranks need the same HCCL_TLS');
  expect(await meet(on, { ...on, HCCL_TOKEN: 'two' })).toMatch('it has another token');
  expect(await meet(on, { ...on, HCCL_TOKEN: '', HCCL_INSECURE: '1' })).toMatch(
    'HCCL_TLS takes its key from the token',
  );
});

test('under TLS, large calls work and a death is named', async () => {
  const faults = [{ rank: 1, call: 5, action: 'kill' }];
  const [error] = await onRanks({ shape: 3, tls: true, faults }, async (comm, _, { conform, failure }) => {
    for (const count of [1, 5000, 400_000, 1_000_000]) await conform(comm, { collective: 'allReduce', count });
    return failure(comm.barrier());
  });
  expect(error).toMatchObject({ code: 'HCCL_E_REMOTE', ranks: [1] });
});
