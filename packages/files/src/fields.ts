// The pieces from which the schemas of users' files are built, and the message for a file that breaks its schema.
import * as v from 'valibot';
import { didYouMean, mustBe, show } from '@hccl/base';
import { MAX_ITEMS, type Source } from './json-file.js';

export type Field<T> = v.GenericSchema<unknown, T>;

const MAX_NAME_LENGTH = 1024;

/** A scalar that may be saved as a number or as a string. */
function numeric(pattern: RegExp, accepts: (value: number) => boolean, expected: string): Field<number> {
  return v.pipe(
    v.unknown(),
    v.transform((value) => (typeof value === 'string' && pattern.test(value.trim()) ? Number(value) : value)),
    v.custom<number>((value) => typeof value === 'number' && accepts(value), expected),
  );
}

export const whole = (min: number): Field<number> =>
  numeric(/^[-+]?\d+$/, (value) => Number.isSafeInteger(value) && value >= min, `a whole number from ${min}`);

export const decimal = (min: number, max: number): Field<number> =>
  numeric(
    /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i,
    (value) => value >= min && value <= max,
    `a number from ${min} to ${max}`,
  );

const isName = (value: unknown): boolean =>
  typeof value === 'number' || (typeof value === 'string' && value.trim() !== '' && value.length <= MAX_NAME_LENGTH);

export const label: Field<string> = v.pipe(
  v.custom<string | number>(isName, `a name of 1 to ${MAX_NAME_LENGTH} characters`),
  v.transform((value) => String(value).trim().normalize()),
);

/** A field that we only pass on or warn about: anything but text counts as absent. */
export const remark = v.optional(
  v.pipe(
    v.unknown(),
    v.transform((value) => {
      const text = ['string', 'number'].includes(typeof value) ? String(value).trim() : '';
      return text === '' ? undefined : text;
    }),
  ),
);

export const anyList = <T>(item: Field<T>, maxItems: number = MAX_ITEMS): Field<T[]> =>
  v.pipe(v.array(v.unknown(), 'a list'), v.maxLength(maxItems, `a list of at most ${maxItems}`), v.array(item));

export const list = <T>(item: Field<T>): Field<T[]> =>
  v.pipe(anyList(item), v.minLength(1, 'a list that is not empty'));

/** valibot would take a list for an object that has none of its keys. */
const anyObject = v.custom<object>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'an object',
);

/** An object whose keys are the user's own names, which may be any, such as `constructor`. */
export const byName = <T>(item: Field<T>): Field<Map<string, T>> =>
  v.pipe(
    anyObject,
    v.transform((object) => new Map(Object.entries(object))),
    v.map(label, item),
  );

type Entries = v.ObjectEntries;
type OutputOf<E extends Entries> = v.InferOutput<v.ObjectSchema<E, undefined>>;

const withEntries = <E extends Entries>(entries: E): v.GenericSchema<object, OutputOf<E>> =>
  v.object(entries) as v.GenericSchema<object, OutputOf<E>>;

/** An object whose other keys are ignored, as in files that are written for other programs too. */
export const openObject = <E extends Entries>(entries: E): Field<OutputOf<E>> =>
  v.pipe(anyObject, withEntries(entries));

/** An object that may have no other keys. Those are looked for first, as a misspelt key also leaves one missing. */
export function closedObject<E extends Entries>(entries: E): Field<OutputOf<E>> {
  const keys = Object.keys(entries);
  const knownKeys = v.rawCheck<object>(({ dataset, addIssue }) => {
    const unknown = Object.keys(dataset.value as object).find((key) => !Object.hasOwn(entries, key));
    if (unknown !== undefined)
      addIssue({
        message: `has the unknown key ${show(unknown)}; it may have ${keys.join(', ')}${didYouMean(unknown, keys)}`,
      });
  });
  return v.pipe(anyObject, knownKeys, withEntries(entries));
}

/** Checks `input` against `schema`, and refuses it with the place and the value of the first fault. */
export function readFields<T>(source: Source, schema: Field<T>, input: unknown): T {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [{ type, message, path = [] }] = result.issues;
  const steps = path.map(({ key }) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
  const place = steps.join('').replace(/^\./, '') || 'the top level';
  const value = path.length > 0 ? path.at(-1)!.value : input;
  if (type === 'raw_check') throw source.refuse(`${place} ${message}`);
  if (value === undefined) throw source.refuse(`${place} is missing`, 'EI0017');
  throw source.refuse(mustBe(place, value, message));
}
