// What the packages above may use of this one.
export { Advisor, COMPOSITIONS_SHOWN, type PlannedCandidate, type SizePlan } from './advisor.js';
export { hcclChoice } from './hccl-rule.js';
export { lowerBoundUs } from './lower-bound.js';
export { loadCatalog } from './plugins.js';
export { predict } from './predict.js';
export { simulate } from './public.js';
export { Selector } from './selector.js';
export { busFactor, bytesOf, problemOfBytes } from './sizes.js';
