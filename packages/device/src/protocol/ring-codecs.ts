// The commands and notices that are frequent enough to go through a mailbox's ring. The first number says which it is.
// A number that is read from the ring is stored as a double, and `| 0` makes a small one an integer again.
import type { RingCodec } from '../shared-mailbox.js';
import type { Command, Notice } from './commands.js';

const COMMANDS = ['call', 'staged', 'mark', 'sync', 'blockingSync'] as const;
const NOTICES = ['done', 'stage', 'matched'] as const;

export const COMMAND_CODEC: RingCodec<Command> = {
  write(ring, at, command) {
    switch (command.type) {
      case 'call':
        ring[at + 2] = command.after;
        ring[at + 3] = command.send;
        ring[at + 4] = command.recv;
        ring[at + 5] = command.spec;
        ring[at + 6] = command.timeoutMs;
        ring[at + 7] = command.flags;
        ring[at + 8] = command.tag;
        break;
      case 'staged':
        ring[at + 3] = command.send;
        ring[at + 4] = command.recv;
        break;
      case 'mark':
      case 'sync':
      case 'blockingSync':
        ring[at + 2] = command.after;
        break;
      default:
        return false;
    }
    ring[at] = COMMANDS.indexOf(command.type);
    ring[at + 1] = command.id;
    return true;
  },

  read(ring, at) {
    const type = COMMANDS[ring[at] | 0];
    const id = ring[at + 1];
    const after = ring[at + 2];
    const send = ring[at + 3] >>> 0;
    const recv = ring[at + 4] >>> 0;
    if (type === 'staged') return { type, id, send, recv };
    if (type !== 'call') return { type, id, after };
    const flags = ring[at + 7] | 0;
    const tag = ring[at + 8] | 0;
    return { type, id, after, send, recv, spec: ring[at + 5], timeoutMs: ring[at + 6], flags, tag };
  },
};

export const NOTICE_CODEC: RingCodec<Notice> = {
  write(ring, at, notice) {
    if (notice.type === 'done') ring[at + 2] = notice.time;
    else if (notice.type === 'stage') ring[at + 2] = notice.round;
    else if (notice.type === 'matched') ring[at + 2] = notice.peer;
    else return false;
    ring[at] = NOTICES.indexOf(notice.type);
    ring[at + 1] = notice.id;
    return true;
  },

  read(ring, at) {
    const type = NOTICES[ring[at] | 0];
    const id = ring[at + 1];
    if (type === 'done') return { type, id, time: ring[at + 2] };
    return type === 'stage' ? { type, id, round: ring[at + 2] | 0 } : { type, id, peer: ring[at + 2] | 0 };
  },
};
