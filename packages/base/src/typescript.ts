// Loaded for its effect: this thread can then import users' TypeScript.
import { createRequire, Module } from 'node:module';
import { resolveNow } from './typescript-hooks.js';

/** Node 22.15 and later have it. */
const { registerHooks } = Module as { registerHooks?: (hooks: { resolve: typeof resolveNow }) => void };

if (registerHooks) {
  (await import('tsx/cjs/api')).register();
  (await import('tsx/esm/api')).register();
  registerHooks({ resolve: resolveNow });
} else {
  // The hooks for modules run on a thread of their own, so this one needs only tsx's CommonJS, which loads much sooner.
  (createRequire(import.meta.url)('tsx/cjs/api') as typeof import('tsx/cjs/api')).register();
  Module.register('./typescript-hooks.js', import.meta.url);
  Module.register('tsx/esm', import.meta.url, { data: {} });
}
