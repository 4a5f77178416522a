// Preloaded into each rank. Node writes to a pipe asynchronously, and drops what is still queued when a process exits
// or throws (nodejs/node#19218). It has no documented way to turn that off.
for (const stream of [process.stdout, process.stderr])
  (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
