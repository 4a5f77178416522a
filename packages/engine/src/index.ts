export { messageSchema } from './membership/messages.js';
export { loadCatalog } from './plugins.js';
export {
  type BundleSpec,
  type CallKind,
  type CallSpec,
  drainLimitMs,
  type Facts,
  GATED,
  type JoinConfig,
  type Layout,
  type LinkStats,
  NO_BLOCKS,
  NO_ROUND,
  type Overrides,
  PRESTAGED,
  RECV_STAGED,
  SEND_STAGED,
  SHARED_RESULT,
  stagedOffsets,
  type Stats,
} from './spec.js';
