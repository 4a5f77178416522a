export type { Communicator } from './host/communicator.js';
export { endGroup, isInGroup, startGroup, throwIfRefused } from './host/group.js';
export { init, initIn, type InitOptions } from './host/init.js';
export type { CallOptions } from './host/options.js';
export { hookedDevice } from './host/process-hooks.js';
export { loadCatalog } from './plugins.js';
export type { LinkStats } from './spec.js';
