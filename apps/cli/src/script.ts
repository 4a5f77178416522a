// Which program the ranks of `hccl run` start.
import { existsSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { badArgument, show } from '@hccl/base';

/** In place of a script, this word runs `hccl bench` in each rank. */
export const BENCH_WORD = 'bench';
const DEFAULT_BENCH = 'allreduce -b 1K -e 4M -f 16 -n 3'.split(' ');

export function checkScriptName(script: string): void {
  if (script !== BENCH_WORD && !/\.[cm]?[jt]s$/.test(script))
    throw badArgument(`the script ${show(script)} must end in .ts, .mts, .js or .mjs`);
}

export function programOf([script, ...args]: string[]): { script: string; args: string[] } {
  if (script === undefined) throw badArgument('no script is given; see hccl run --help');
  if (script === BENCH_WORD) {
    return {
      script: fileURLToPath(new URL('./cli.js', import.meta.url)),
      args: ['bench', ...(args.length > 0 ? args : DEFAULT_BENCH)],
    };
  }
  if (!existsSync(script) || !statSync(script).isFile()) throw badArgument(`there is no script ${show(script)}`);
  checkScriptName(script);
  return { script, args };
}
