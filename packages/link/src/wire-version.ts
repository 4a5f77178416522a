// The version of what ranks say to each other. `init` refuses ranks that differ in it, and lets releases that share it
// run in one job.

/**
 * Raise it when a frame or a message changes. Raise it too when a call gets other chunks or another automatic choice,
 * since each rank works those out for itself.
 */
export const WIRE_VERSION = 6;
