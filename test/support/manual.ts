// Follows a page of the manual as a reader would, in a folder where the package is installed.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { CLI, inRepository, scratch, start } from './index.js';

export const blocksOf = (page) =>
  [...readFileSync(inRepository(page), 'utf8').matchAll(/^```(\w+)\n([^]*?)^```/gm)].map(([, kind, text]) => ({
    kind,
    text,
  }));

/**
 * Saves each block that begins with a file's name, and runs each `console` block, whose lines must all be printed, in
 * any order. Gives how many commands it has run.
 */
export async function follow(page, env = {}) {
  const file = scratch({ 'package.json': '{}' });
  mkdirSync(file('node_modules/.bin'), { recursive: true });
  symlinkSync(inRepository(''), file('node_modules/hccl-node'));
  symlinkSync(inRepository('node_modules/@tensorflow'), file('node_modules/@tensorflow'));
  symlinkSync(CLI, file('node_modules/.bin/hccl'));
  let commands = 0;
  for (const { kind, text } of blocksOf(page)) {
    const [, name] = /^(?:\/\/|#) ([\w.-]+\.\w+)\n/.exec(text) ?? [];
    if (name) writeFileSync(file(name), text);
    for (const session of kind === 'console' ? text.split(/^\$ /m).slice(1) : []) {
      const [command, ...shown] = session.trimEnd().split('\n');
      const { status, stdout, stderr } = await start('sh', ['-c', command], { cwd: file(), env }).done;
      expect(status, `${command}\n${stdout}${stderr}`).toBe(0);
      expect(`${stdout}\n${stderr}`.split('\n')).toEqual(expect.arrayContaining(shown));
      commands++;
    }
  }
  return commands;
}
