/**
 * A system call that Node offers only through WASI, which gives errors as numbers. `fd` becomes its descriptor 0.
 * Undefined where WASI is missing or forbidden.
 */
export function wasiCall(
  name: 'fd_read' | 'sched_yield',
  memory: WebAssembly.Memory,
  fd?: number,
): ((...args: number[]) => number) | undefined {
  try {
    const wasi = new (process.getBuiltinModule('node:wasi').WASI)({ version: 'preview1', stdin: fd });
    wasi.initialize({ exports: { memory } });
    // The proxy keeps V8 from making it a fast API call, in which Node's WASI can start a collection and crash.
    return new Proxy(wasi.wasiImport[name], {});
  } catch {
    return undefined;
  }
}
