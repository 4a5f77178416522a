export { Communicator } from './communicator.js';
export { endGroup, isInGroup, startGroup, throwIfRefused } from './group.js';
export { init, initIn, type InitOptions } from './init.js';
export type { CallOptions } from './options.js';
export { hookedDevice } from './process-hooks.js';
