import { readFileSync } from 'node:fs';
import type { ResolveHook } from 'node:module';

/** Rank programs use top-level await, so a `.ts` file with imports is a module even in a CommonJS package. */
export const resolve: ResolveHook = async (specifier, context, next) => {
  const found = await next(specifier, context);
  if (!/^file:.*\.ts$/.test(found.url) || found.format === 'module') return found;
  const isModule = /^\s*(import|export)\s/m.test(readFileSync(new URL(found.url), 'utf8'));
  return isModule ? { ...found, format: 'module' } : found;
};
