#!/usr/bin/env node
// The `hccl` command. Every rank waits for `hccl run`, so that has a bundle which holds nothing of the other commands.
await import(process.argv[2] === 'run' ? './cli-run.js' : './cli-dispatch.js');
