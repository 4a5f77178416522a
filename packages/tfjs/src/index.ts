// The entry point `hccl-node/tfjs`.
export { averageMetrics } from './metrics.js';
export { distributedOptimizer, type DistributedOptions } from './optimizer.js';
export { shard } from './shard.js';
export { broadcastVariables } from './variables.js';
