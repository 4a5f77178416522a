// Network namespaces, for programs that listen on all interfaces. Each comes as a function that starts a command in it.
import { execFileSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { start } from './index.js';

let count = 0;

/** Two hosts, at 10.99.0.1 and 10.99.0.2. */
export function sealedPair(common) {
  const names = [0, 1].map(() => `hccl-${process.pid}-${count++}`);
  const ip = (name, command) => execFileSync('ip', ['-n', name, ...command.split(' ')]);
  for (const name of names) {
    execFileSync('ip', ['netns', 'add', name]);
    onTestFinished(() => void execFileSync('ip', ['netns', 'delete', name]));
  }
  ip(names[0], `link add eth0 type veth peer name eth0 netns ${names[1]}`);
  return names.map((name, i) => {
    for (const command of ['link set lo up', 'link set eth0 up', `address add 10.99.0.${i + 1}/24 dev eth0`])
      ip(name, command);
    return (command, env) => start('ip', ['netns', 'exec', name, ...command], { env: { ...common, ...env } });
  });
}

/** Name look-ups want an address beyond loopback, even for localhost, so a lone host has one too. */
export const sealedHost = (env) => sealedPair(env)[0];
