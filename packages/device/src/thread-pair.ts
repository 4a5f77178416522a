// Sets up what the host and the device thread share, from either side.
import { Bridge } from './bridge.js';
import { startCachedThread } from './cached-thread.js';
import type { MailReader, MailWriter } from './mailbox.js';
import type { SharedHeap } from './memory.js';
import type { Command, Notice } from './protocol/commands.js';
import { COMMAND_CODEC, NOTICE_CODEC } from './protocol/ring-codecs.js';
import { createMailbox, type MailboxEnd, SharedMailReader, SharedMailWriter } from './shared-mailbox.js';

/** The device thread's `workerData`. */
export interface DeviceThreadData {
  heap: SharedHeap;
  commands: MailboxEnd;
  notices: MailboxEnd;
}

/** The device thread's end of the two mailboxes. */
export interface DeviceMail {
  commands: MailReader<Command>;
  notices: MailWriter<Notice>;
}

/** The device thread's objects are few and short-lived, so V8's larger default would only waste memory. */
const YOUNG_GENERATION_MIB = 12;

export function startDeviceThread(script: URL, heap: SharedHeap): Bridge {
  const commands = createMailbox();
  const notices = createMailbox();
  const worker = startCachedThread(script, {
    workerData: { heap, commands: commands.reader, notices: notices.writer } satisfies DeviceThreadData,
    transferList: [commands.reader, notices.writer].flatMap(({ port, bell }) => [port, bell]),
    resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MIB },
  });
  const bridge = new Bridge(
    new SharedMailWriter(commands.writer, COMMAND_CODEC),
    new SharedMailReader(notices.reader, NOTICE_CODEC),
  );
  worker.on('error', (error) => bridge.onCrash(error?.stack ?? String(error)));
  worker.on('exit', (code) => bridge.onCrash(`it exited with status ${code}`));
  worker.unref();
  return bridge;
}

export const openDeviceMail = ({ commands, notices }: DeviceThreadData): DeviceMail => ({
  commands: new SharedMailReader(commands, COMMAND_CODEC),
  notices: new SharedMailWriter(notices, NOTICE_CODEC),
});
