// What the packages above may use of this one.
export { checkFabricFits, fabricFor, loadFabric } from './fabric-file.js';
export { msPerByte, Network, occupancyMs, type Resource, type Route, sendHop } from './network.js';
export { Pacer } from './pacing.js';
export { type Fabric, type Level, PRESETS } from './presets.js';
export type { InboundChunk } from './receive-port.js';
export type { OutboundChunk } from './send-port.js';
