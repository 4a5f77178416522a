import { existsSync } from 'node:fs';
import { HcclError } from './errors.js';

/** One of the files that the build lays beside the bundles. A user's bundler copies the code, and leaves those behind. */
export function ownFile(name: string): URL {
  const url = new URL(`./${name}`, import.meta.url);
  if (existsSync(url)) return url;
  throw new HcclError(
    'HCCL_E_NOT_FOUND',
    `hccl-node cannot find its file ${name}, so it has probably been bundled. ` +
      'Keep it external, as with --external:hccl-node in esbuild',
  );
}

let typeScript: Promise<void> | undefined;

/** Imports a user's module. TypeScript support is loaded on first need, as it slows a rank's start. */
export async function importModule(url: string): Promise<Record<string, unknown>> {
  if (/\.[cm]?ts$/.test(new URL(url).pathname)) await (typeScript ??= import(ownFile('typescript.js').href));
  return import(url);
}
