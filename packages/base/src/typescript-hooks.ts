// Node's module hooks that go with tsx, for users' TypeScript.
import { readFileSync } from 'node:fs';
import { createRequire, type ResolveFnOutput, type ResolveHook, type ResolveHookContext } from 'node:module';

/** Rank programs use top-level await, so a `.ts` file with imports is a module even in a CommonJS package. */
function asModule(found: ResolveFnOutput): ResolveFnOutput {
  if (!/^file:.*\.ts$/.test(found.url) || found.format === 'module') return found;
  const isModule = /^\s*(import|export)\s/m.test(readFileSync(new URL(found.url), 'utf8'));
  return isModule ? { ...found, format: 'module' } : found;
}

/** A module with the exports of a CommonJS package. Node 20 would find them by scanning its text, which is far slower. */
function required(name: string, parentURL: string): ResolveFnOutput {
  const names = Object.keys(createRequire(parentURL)(name)).filter((each) => each !== 'default');
  const source = `import { createRequire } from 'node:module';
    const all = createRequire(${JSON.stringify(parentURL)})(${JSON.stringify(name)});
    export const { ${names.join()} } = all;
    export default all;`;
  return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
}

/** For `module.register`, which runs it on a thread of its own. It comes before tsx, and so also sees tsx's imports. */
export const resolve: ResolveHook = async (specifier, context, next) =>
  specifier === 'esbuild' && context.parentURL?.includes('/node_modules/tsx/')
    ? required(specifier, context.parentURL)
    : asModule(await next(specifier, context));

/** For `module.registerHooks`, which also runs it for `require`. That must go on getting CommonJS. */
export function resolveNow(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => ResolveFnOutput,
): ResolveFnOutput {
  const found = next(specifier, context);
  return [...context.conditions].includes('require') ? found : asModule(found);
}
