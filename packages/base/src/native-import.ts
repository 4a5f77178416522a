// Code that comes from V8's cache cannot use `import()`, so the build keeps this file out of the device thread's bundle.
export const nativeImport = (url: string): Promise<Record<string, unknown>> => import(url);
