export { Advisor, type PlannedCandidate, type SizePlan } from './advisor.js';
export { hcclChoice } from './hccl-rule.js';
export { lowerBoundUs } from './lower-bound.js';
export { predict } from './predict.js';
export { Selector } from './selector.js';
export { busFactor, bytesOf, problemOfBytes } from './sizes.js';
