import { execFileSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { start } from './index.js';

let count = 0;

/** A network namespace for daemons that listen on all interfaces. Gives a function that starts a command in it. */
export function sealedHost(env) {
  const name = `hccl-${process.pid}-${count++}`;
  execFileSync('ip', ['netns', 'add', name]);
  onTestFinished(() => void execFileSync('ip', ['netns', 'delete', name]));
  // Name look-ups want an address beyond loopback, even for localhost.
  for (const command of [
    'link set lo up',
    'link add eth0 up type veth peer name eth1',
    'link set eth1 up',
    'address add 10.99.0.1/24 dev eth0',
  ]) {
    execFileSync('ip', ['-n', name, ...command.split(' ')]);
  }
  return (command) => start('ip', ['netns', 'exec', name, ...command], { env });
}
