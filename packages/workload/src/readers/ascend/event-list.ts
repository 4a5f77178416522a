// Reads a JSON file that is one long list of events. The built-in parser is several times faster than one that streams,
// so it is given runs of whole events.
import type { Source } from '@hccl/files';
import { MIB } from '@hccl/base';
import { textOfFile } from '../file-text.js';
import { streamJson } from '../json-stream.js';

/** Up to the last gap between two objects. If that is inside an event, the run does not parse. */
const RUN = /^[^]*\}(?=,\s*\{)/;
const MAX_RUN_CHARACTERS = MIB;

function listIn(text: string): unknown[] | undefined {
  try {
    return JSON.parse(text) as unknown[];
  } catch {
    return undefined;
  }
}

export async function readEventList(source: Source, path: string, onEvent: (event: unknown) => void): Promise<void> {
  let [text, count] = ['', 0];
  for await (const piece of textOfFile(source, path)) {
    text += piece;
    const [run = ''] = RUN.exec(text) ?? [];
    const events = listIn(`${run}]`);
    if (events) {
      events.forEach(onEvent);
      [text, count] = [`[${text.slice(run.length + 1)}`, count + events.length];
    } else if (text.length > MAX_RUN_CHARACTERS) break;
    source.checkMemory();
  }
  const last = text.length > MAX_RUN_CHARACTERS ? undefined : listIn(text);
  if (Array.isArray(last)) return last.forEach(onEvent);
  // This takes any layout, and says where a fault is.
  return streamJson(source, path, { paths: ['$.*'], onValue: (event) => count-- > 0 || onEvent(event) });
}
