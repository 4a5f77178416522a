import { show } from '@hccl/base';
import * as z from 'zod/mini';
import type { Source } from './json-file.js';
import { MAX_RANKS } from './topology.js';

/** A scalar that may be saved as a number or as a string. */
function numeric(pattern: RegExp, accept: (value: number) => boolean, error: string): z.ZodMiniType<number> {
  const convert = (value: unknown): unknown =>
    typeof value === 'string' && pattern.test(value.trim()) ? Number(value) : value;
  return z.pipe(
    z.transform(convert),
    z.custom<number>((value) => typeof value === 'number' && accept(value), { error }),
  );
}

export const whole = (least: number): z.ZodMiniType<number> =>
  numeric(/^[-+]?\d+$/, (value) => Number.isSafeInteger(value) && value >= least, `a whole number from ${least}`);

export const decimal = (least: number, most: number): z.ZodMiniType<number> =>
  numeric(
    /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i,
    (value) => value >= least && value <= most,
    `a number from ${least} to ${most}`,
  );

export const label: z.ZodMiniType<string> = z.pipe(
  z.custom<string | number>(
    (value) => typeof value === 'number' || (typeof value === 'string' && value.trim() !== '' && value.length <= 1024),
    { error: 'a name of 1 to 1024 characters' },
  ),
  z.transform((value) => String(value).trim().normalize()),
);

/** A field that we only pass on or warn about: anything but text counts as absent. */
export const remark: z.ZodMiniType<string | undefined> = z.pipe(
  z.optional(z.unknown()),
  z.transform((value) => (['string', 'number'].includes(typeof value) && String(value).trim()) || undefined),
);

/** Stops at the first item that is wrong. zod's own list goes on, and keeps a report of each of perhaps millions. */
export function anyList<T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[]> {
  return z.pipe(
    z.custom<unknown[]>(Array.isArray, { error: 'a list' }),
    z.transform((items, context) => {
      const checked: T[] = [];
      for (const each of items.slice(0, MAX_RANKS)) {
        const { data, error } = z.safeParse(item, each);
        for (const issue of error?.issues ?? [])
          context.issues.push({ ...issue, path: [checked.length, ...issue.path] } as z.core.$ZodRawIssue);
        if (error) return z.NEVER;
        checked.push(data);
      }
      if (items.length > MAX_RANKS)
        context.issues.push({ code: 'custom', input: items, message: `a list of at most ${MAX_RANKS}` });
      return checked;
    }),
  );
}

export const list = <T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[]> =>
  anyList(item).check(z.minLength(1, { error: 'a list that is not empty' }));

/** Checks `input` against `schema`, and refuses it with the place and the value of the first fault. */
export function readFields<T>(source: Source, schema: z.ZodMiniType<T>, input: unknown, at: string = ''): T {
  const result = z.safeParse(schema, input);
  if (result.success) return result.data;
  const issues = result.error.issues;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  const steps = issue.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  const place = (at + steps.join('')).replace(/^\./, '') || 'the top level';
  if (issue.code === 'unrecognized_keys') throw source.refuse(`${place} has the unknown key ${show(issue.keys[0])}`);
  const value = issue.path.reduce<unknown>((parent, step) => (parent as Record<PropertyKey, unknown>)?.[step], input);
  if (value === undefined) throw source.refuse(`${place} is missing`, 'EI0017');
  const expected = issue.code === 'invalid_type' && issue.expected === 'object' ? 'an object' : issue.message;
  throw source.refuse(`${place} is ${show(value)}, but must be ${expected}`);
}
