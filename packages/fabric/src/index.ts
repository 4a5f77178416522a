// What the packages above may use of this one.
export { costOf, EAGER_LIMIT } from './eager.js';
export { fileOf, loadFabric, withValues } from './fabric-file.js';
export {
  CALL_NAMES,
  type CallName,
  type Fabric,
  type FittedLog,
  type Leaf,
  type Level,
  LEVEL_NAMES,
  type LevelName,
  type Override,
  type Regime,
  type Startup,
} from './fabric.js';
export { Network, networkOf, regimeMatches, type CallClass, type Crowding } from './network.js';
export { crossingOf, Pacer, type Crossing, type OutboundChunk } from './pacing.js';
export { PRESETS } from './presets.js';
export type { InboundChunk } from './receive-port.js';
export {
  hasSharedHops,
  isUplink,
  linkOf,
  loneMs,
  msPerByte,
  occupancyMs,
  sendHop,
  stretchOf,
  type Hop,
  type Route,
} from './route.js';
export { checkOverridesFit, classOfResource, type Direction, type Resource, type ResourceClass } from './wiring.js';
