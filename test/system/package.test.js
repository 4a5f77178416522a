import { readdirSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { inRepository, scratch, start } from '../support/index.js';

async function run(cwd, command, ...args) {
  // Under `npm run`, these would point a nested npm back at this checkout.
  const env = Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => /^npm_(config_local_prefix|package_|lifecycle_)/.test(name))
      .map((name) => [name, undefined]),
  );
  const { status, stdout, stderr } = await start(command, args, { cwd, env }).done;
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

const PROGRAM = `
import { init, type Communicator } from 'hccl-node';
import { simulate } from 'hccl-node/algorithms';
import { HcclGetRankId } from 'hccl-node/hccl';
import type { RanksOptions } from 'hccl-node/testing';

export const options: RanksOptions = { shape: '2x2', fabric: 'none' };
const comm: Communicator = await init();
const data: Float32Array = comm.device.alloc('fp32', 4).fill(HcclGetRankId(comm) + 1);
await comm.allReduce(data);
// @ts-expect-error: there is no such op
await comm.allReduce(data, { op: 'mean' }).catch(() => {});
console.log(data[0], simulate('ring', { collective: 'allreduce', shape: 2, bytes: 1024 }).steps);
await comm.destroy();
`;

test.each(['a tarball', 'git'])('installed from %s, the package has a working command and types', async (source) => {
  const file = scratch({ 'package.json': '{}', 'main.mts': PROGRAM });
  // --ignore-scripts keeps the build that other tests may be running from.
  if (source !== 'git') await run(inRepository(''), 'npm', 'pack', '--ignore-scripts', '--pack-destination', file());
  const spec =
    source === 'git'
      ? `git+${pathToFileURL(inRepository('').replace(/\/$/, ''))}`
      : file(readdirSync(file()).find((name) => name.endsWith('.tgz')));
  await run(file(), 'npm', 'install', '--prefer-offline', spec, '@types/node@20');
  await run(
    file(),
    process.execPath,
    inRepository('node_modules/typescript/bin/tsc'),
    ...'--noEmit --strict --target es2022 --module nodenext main.mts'.split(' '),
  );
  const hccl = (args) => run(file(), file('node_modules/.bin/hccl'), ...args.split(' '));
  expect((await hccl('run --ranks 2 main.mts')).match(/3 2$/gm)).toHaveLength(2);
  expect(await hccl('run --ranks 2 node_modules/hccl-node/apps/examples/block-reduction.ts')).toMatch(/result/);
  expect(await hccl('bench allreduce --ranks 2 --bytes 1K -n 1 --report page.html')).toMatch(/1 KiB/);
});
