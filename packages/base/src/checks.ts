// Checks of single values: arguments, options, variables and flags. Files and network messages have schemas instead.
import { badArgument } from './errors.js';
import { didYouMean } from './suggestions.js';
import { show } from './text.js';

export interface Rule<T> {
  /** Ends the sentence "..., but must be". */
  expected: string;
  accepts(value: unknown): value is T;
  /** All the values that it accepts, if they are few. */
  choices?: readonly T[];
}

export const rule = <T>(expected: string, accepts: (value: T) => boolean): Rule<T> => ({
  expected,
  accepts: accepts as Rule<T>['accepts'],
});

export const TEXT = rule<string>('text', (value) => typeof value === 'string');
export const LIST = rule<unknown[]>('a list', Array.isArray);
export const WHOLE_NUMBER = rule<number>('a whole number', (value) => Number.isSafeInteger(value) && value >= 0);
export const POSITIVE_NUMBER = rule<number>('a number above 0', (value) => Number.isFinite(value) && value > 0);
export const TIMEOUT = rule<number>('a time from 0, where 0 is never', (ms) => typeof ms === 'number' && ms >= 0);

export const wholeNumberIn = (min: number, max: number, noun: string = 'a whole number'): Rule<number> =>
  rule(`${noun} from ${min} to ${max}`, (value) => Number.isInteger(value) && value >= min && value <= max);

export const rankBelow = (size: number): Rule<number> => wholeNumberIn(0, size - 1, 'a rank');

export const oneOf = <T>(choices: readonly T[]): Rule<T> => ({
  ...rule<T>(`one of ${choices.join(', ')}`, (value) => choices.includes(value)),
  choices,
});

/** The sentence with which any value is refused. `given` is the value as the user wrote it. */
export const mustBe = (name: string, given: unknown, expected: string): string =>
  `${name} is ${show(given)}, but must be ${expected}`;

export function check<T>(name: string, value: unknown, { expected, accepts, choices = [] }: Rule<T>): T {
  if (accepts(value)) return value;
  throw badArgument(mustBe(name, value, expected) + didYouMean(value, choices));
}

/** Refuses a misspelt option, which would otherwise be ignored in silence. */
export function checkOptions(options: unknown, known: ReadonlySet<string>, what: string): void {
  if (typeof options !== 'object' || options === null || ArrayBuffer.isView(options) || Array.isArray(options)) {
    throw badArgument(`${what}: the options are ${show(options)}, but must be an object`);
  }
  for (const key in options) {
    if (!known.has(key))
      throw badArgument(
        `${what}: ${show(key)} is not an option; there are ${[...known].join(', ')}${didYouMean(key, known)}`,
      );
  }
}
