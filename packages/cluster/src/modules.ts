let typeScript: Promise<void> | undefined;

/** Imports a user's module. TypeScript support is loaded on first need, as it slows a rank's start. */
export async function importModule(url: string): Promise<Record<string, unknown>> {
  if (/\.[cm]?ts$/.test(new URL(url).pathname)) {
    await (typeScript ??= import(new URL('./typescript.js', import.meta.url).href));
  }
  return import(url);
}
