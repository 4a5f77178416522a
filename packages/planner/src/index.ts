// What the packages above may use of this one.
export { Advisor, type PlannedCandidate, SAME_TIME_RATIO, type SizePlan } from './advisor.js';
export { CallCosts, callNameOf, costsOfSend, type RoundTerms } from './call-costs.js';
export { type CallRequest, ClusterModel, type ModelSettings, type ResolvedCall } from './cluster-model.js';
export { CLOSE_RACE_PERCENT, evidenceFor, type Evidence } from './evidence.js';
export { lowerBoundUs } from './lower-bound.js';
export { loadCatalog } from './plugins.js';
export { MAX_WORK, maxRanksPredicted } from './predictor.js';
export { simulate } from './public.js';
export { sendRecvProblem } from './send-recv.js';
export { SimulatedClock, Simulator } from './simulator.js';
export { busFactor, bytesOf, leastBytesOf, problemOfBytes } from './sizes.js';
export { type DataKind, FP32_SUM } from './vendors/call.js';
export { algoLines, algoVariableOf, choiceUnder, libraryChoice, readAlgoLine } from './vendors/library.js';
export { timelineOf } from './timeline.js';
export { PlanCosts } from './plan-costs.js';
export { allSubjects, fitsNothing, proveSubject, subjectOf, topologiesOf, usualShapes } from './verification.js';
