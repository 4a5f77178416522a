// Real MSCCL files from Azure and RCCL. They are other people's, so these tests skip where the folder is missing.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hccl, hcclJson, inRepository, scratch } from '../support/index.js';

const FOLDER = inRepository('../shared/msccl');
const files = existsSync(FOLDER) ? readdirSync(FOLDER).filter((name) => name.endsWith('.xml')) : [];

test.skipIf(files.length === 0).each(files.length > 0 ? files : ['no file'])('%s verifies, and races', async (file) => {
  const path = join(FOLDER, file);
  const text = readFileSync(path, 'utf8');
  const [coll, ranks] = ['coll', 'ngpus'].map((name) => new RegExp(` ${name}="(\\w+)"`).exec(text)[1]);
  const name = file.slice(0, -'.xml'.length).toLowerCase().replaceAll('_', '-');
  const common = `${coll} --ranks ${ranks} --plugin ${path} --algo ${name}`;
  expect(await hcclJson(`verify ${common}`)).toMatchObject({ ok: true });
  const { rows } = await hcclJson(`bench ${common},mesh -b 1K -e 1M -f 1024 -n 1 -w 0 --dilation 1`);
  expect(rows.map(({ algorithm, wrong }) => [algorithm, wrong]).sort()).toEqual(
    [name, name, 'mesh', 'mesh'].map((algorithm) => [algorithm, 0]).sort(),
  );

  const changed = text.replace(/(type="s" srcbuf="." srcoff=")(\d+)/, (_, start, offset) => start + (offset ^ 1));
  const { status, stderr } = await hccl(`verify --plugin ${scratch({ [file]: changed })(file)}`);
  expect([status, stderr]).toEqual([2, expect.stringMatching(/GPU \d+, thread block \d+, step \d+/)]);
});
