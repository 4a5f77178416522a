// Node's module hooks that go with tsx, for users' TypeScript.
import { readFileSync } from 'node:fs';
import type { ResolveFnOutput, ResolveHook, ResolveHookContext } from 'node:module';

/** Rank programs use top-level await, so a `.ts` file with imports is a module even in a CommonJS package. */
function asModule(found: ResolveFnOutput): ResolveFnOutput {
  if (!/^file:.*\.ts$/.test(found.url) || found.format === 'module') return found;
  const isModule = /^\s*(import|export)\s/m.test(readFileSync(new URL(found.url), 'utf8'));
  return isModule ? { ...found, format: 'module' } : found;
}

/** For `module.register`, which runs it on a thread of its own. */
export const resolve: ResolveHook = async (specifier, context, next) => asModule(await next(specifier, context));

/** For `module.registerHooks`, which also runs it for `require`. That must go on getting CommonJS. */
export function resolveNow(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => ResolveFnOutput,
): ResolveFnOutput {
  const found = next(specifier, context);
  return [...context.conditions].includes('require') ? found : asModule(found);
}
