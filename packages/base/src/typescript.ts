// Loaded for its effect: this thread can then import users' TypeScript.
import module from 'node:module';
import { register as registerCommonJs } from 'tsx/cjs/api';
import { register as registerModules } from 'tsx/esm/api';
import { resolveNow } from './typescript-hooks.js';

/** Node 22.15 and later have it. */
const { registerHooks } = module as { registerHooks?: (hooks: { resolve: typeof resolveNow }) => void };

registerCommonJs();
registerModules();
if (registerHooks) registerHooks({ resolve: resolveNow });
else module.register('./typescript-hooks.js', import.meta.url);
