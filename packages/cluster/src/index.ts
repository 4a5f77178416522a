// What the packages above may use of this one.
export { awaitRankTable, readRankTable, type RankTable } from './rank-table.js';
export { defaultServerId, parseShape, tableFor } from './shape.js';
export type { Entry } from './table-formats.js';
export {
  groupsOf,
  type Link,
  MAX_RANKS,
  podsOf,
  seatRanks,
  serversOf,
  shapeOf,
  spans,
  type Seat,
  type Tier,
  type Topology,
} from './topology.js';
