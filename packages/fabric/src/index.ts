export { checkFabricFits, loadFabric } from './fabric-file.js';
export { msPerByte, type Route, routeBetween } from './network.js';
export { type Departure, Ports } from './pacing.js';
export { type Fabric, type Level, PRESETS } from './presets.js';
