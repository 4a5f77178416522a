// Loaded for its effect: this thread can then import users' TypeScript.
import { register } from 'node:module';
import { register as registerCommonJs } from 'tsx/cjs/api';
import { register as registerModules } from 'tsx/esm/api';

registerCommonJs();
registerModules();
register('./typescript-hooks.js', import.meta.url);
