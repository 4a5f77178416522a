// V8 keeps only an object's own enumerable fields, and of an error not even those. This finds the URLs and errors in a
// value and describes them whole, and refuses whatever else would arrive empty. V8 keeps the identity of objects within
// a message, so a description can point at the stripped object that it stands for.
import { types } from 'node:util';
import { HcclError } from '@hccl/base';

type Fields = Record<string, unknown>;

/** An error's fields, by whether they are enumerable. */
type Description = { className: string; text: string; shown: Fields; hidden: Fields };

export interface StrippedParts {
  /** Each comes before its object, as V8 cannot read a cycle that it enters by way of an error's cause. */
  descriptions: [Description, object][];
  /** The lists, maps, sets and objects that hold any of those. */
  holders: Set<object>;
}

const SIMPLE_ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError, Error];

/** What makes each class anew, from its text. */
const MAKERS: Record<string, (text: string, hidden: Fields) => object> = {
  URL: (href) => new URL(href),
  URLSearchParams: (query) => new URLSearchParams(query),
  HcclError: (message) => new HcclError('HCCL_E_INTERNAL', message),
  DOMException: (message, { name }) => new DOMException(message, String(name)),
  AggregateError: (message) => new AggregateError([], message),
  ...Object.fromEntries(SIMPLE_ERRORS.map((Class) => [Class.name, (message: string) => new Class(message)])),
};

const MAX_RECORD_FIELDS = 32;
const EMPTY = ', which would arrive empty';

/** An error may have these from its class, which stays behind. */
const INHERITED_FIELDS = ['name', 'message', 'code', 'stack'];

/** V8 writes the contents of these for itself, or refuses them. */
const isOpaque = (value: object): boolean =>
  ArrayBuffer.isView(value) ||
  types.isDate(value) ||
  types.isRegExp(value) ||
  types.isAnyArrayBuffer(value) ||
  value instanceof WebAssembly.Memory ||
  value instanceof WebAssembly.Module ||
  types.isBoxedPrimitive(value);

/** By name, so that those of another realm, such as a test runner's, are known too. */
function knownClassOf(value: object): string | undefined {
  for (let proto = Object.getPrototypeOf(value); proto; proto = Object.getPrototypeOf(proto)) {
    const name = proto.constructor?.name;
    if (!Object.hasOwn(MAKERS, name)) continue;
    const isGenuine =
      types.isNativeError(value) || value instanceof Error || Reflect.get(value, Symbol.toStringTag) === name;
    if (isGenuine) return name;
  }
  return undefined;
}

function describe(value: object, className: string): Description {
  if (className.startsWith('URL')) return { className, text: String(value), shown: {}, hidden: {} };
  const shown = Object.keys(value);
  const others = [...Object.getOwnPropertyNames(value), ...INHERITED_FIELDS.filter((key) => key in value)];
  // The report of a failure must not fail itself, for the sake of a socket or a callback that a library has attached.
  const fields = (keys: string[]): Fields =>
    Object.fromEntries(keys.map((key) => [key, Reflect.get(value, key)]).filter(([, field]) => canTravel(field)));
  const hidden = others.filter((key) => !shown.includes(key));
  return { className, text: String(Reflect.get(value, 'message')), shown: fields(shown), hidden: fields(hidden) };
}

function hasEndlessCauses(error: unknown): boolean {
  const met = new Set();
  for (; types.isNativeError(error) && !met.has(error); error = error.cause) met.add(error);
  return met.has(error);
}

function isPlain(value: object): boolean {
  const proto = Object.getPrototypeOf(value);
  return proto === null || (Object.getPrototypeOf(proto) === null && Object.hasOwn(proto, 'isPrototypeOf'));
}

const isCollection = (value: object): boolean => Array.isArray(value) || types.isMap(value) || types.isSet(value);

function partsOf(holder: object): unknown[] {
  if (types.isMap(holder)) return [...holder.keys(), ...holder.values()];
  return types.isSet(holder) ? [...holder] : Object.values(holder);
}

/** Why a part cannot travel, whatever it holds. */
function problemOf(part: unknown): string | undefined {
  if (typeof part === 'function' || typeof part === 'symbol') return `a ${typeof part}`;
  if (typeof part !== 'object' || part === null || isOpaque(part) || isCollection(part) || hasFields(part))
    return undefined;
  if (isPlain(part))
    return Object.getOwnPropertySymbols(part).length > 0 ? `an object with only symbols for keys${EMPTY}` : undefined;
  return knownClassOf(part) ? undefined : `an instance of ${part.constructor?.name || 'a class with no name'}${EMPTY}`;
}

/** Most of a large value is such records, and it costs less to look at one again than to remember it. */
function isSmallRecord(part: unknown): boolean {
  if (typeof part !== 'object' || part === null || Object.getPrototypeOf(part) !== Object.prototype) return false;
  let count = 0;
  for (const key in part) {
    const field = (part as Fields)[key];
    const isPrimitive =
      typeof field === 'object' ? field === null : typeof field !== 'function' && typeof field !== 'symbol';
    if (!isPrimitive || ++count > MAX_RECORD_FIELDS) return false;
  }
  return count > 0;
}

function canTravel(value: unknown): boolean {
  const parts = new Set([value]);
  for (const part of parts) {
    if (problemOf(part)) return false;
    if (typeof part !== 'object' || part === null || isOpaque(part) || knownClassOf(part)) continue;
    for (const inner of partsOf(part)) parts.add(inner);
  }
  return true;
}

function stepTo(part: unknown, holder: object): string {
  const index = partsOf(holder).indexOf(part);
  if (types.isSet(holder)) return `.values()[${index}]`;
  if (types.isMap(holder)) return index < holder.size ? `.keys()[${index}]` : `.values()[${index - holder.size}]`;
  const key = Object.keys(holder)[index] ?? '?';
  return /^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${/^\d+$/.test(key) ? key : JSON.stringify(key)}]`;
}

/** `root` holds only the value. Undefined if V8 would strip nothing. */
export function findStrippedParts(name: string, root: unknown[]): StrippedParts | undefined {
  const descriptions: StrippedParts['descriptions'] = [];
  const described = new Set<object>();
  const holders = new Set<object>();
  /** For each object that has been met, the first that holds it. The map grows as it is walked. */
  const holderOf = new Map<object, object | undefined>([[root, undefined]]);
  /** The records of an error's fields stand in the error's place in a path. */
  const errorOf = new Map<object, object>();

  function refuse(part: unknown, firstHolder: object, problem: string): never {
    let path = '';
    for (let holder = firstHolder; holder !== root; holder = holderOf.get(part as object)!) {
      path = stepTo(part, holder) + path;
      part = errorOf.get(holder) ?? holder;
    }
    throw new Error(`${name}${path} is ${problem}`);
  }

  function meet(part: object, holder: object): void {
    holderOf.set(part, holder);
    if (isCollection(part)) return;
    const className = isPlain(part) ? undefined : knownClassOf(part);
    if (className) {
      if (hasEndlessCauses(part)) refuse(part, holder, 'an error whose causes go round in a circle');
      const description = describe(part, className);
      descriptions.push([description, part]);
      described.add(part);
      for (const fields of [description.shown, description.hidden]) {
        holderOf.set(fields, part);
        errorOf.set(fields, part);
      }
    }
  }

  for (const holder of holderOf.keys()) {
    if (described.has(holder)) continue;
    for (const part of partsOf(holder)) {
      if (isSmallRecord(part)) continue;
      const problem = problemOf(part);
      if (problem) refuse(part, holder, problem);
      if (typeof part !== 'object' || part === null || isOpaque(part)) continue;
      if (!holderOf.has(part)) meet(part, holder);
      if (described.has(part)) holders.add(holder);
    }
  }
  return described.size > 0 ? { descriptions, holders } : undefined;
}

function hasFields(value: object): boolean {
  for (const key in value) if (Object.hasOwn(value, key)) return true;
  return false;
}

function replaceIn(holder: object, replace: (part: unknown) => unknown): void {
  if (types.isMap(holder)) {
    const entries = [...holder];
    holder.clear();
    for (const [key, value] of entries) holder.set(replace(key), replace(value));
  } else if (types.isSet(holder)) {
    const values = [...holder];
    holder.clear();
    for (const value of values) holder.add(replace(value));
  } else for (const [key, value] of Object.entries(holder)) (holder as Fields)[key] = replace(value);
}

function defineAll(target: object, fields: Fields, enumerable: boolean): void {
  for (const [key, value] of Object.entries(fields)) {
    // A field that the class gives already stays out of the instance.
    if (enumerable || Reflect.get(target, key) !== value)
      Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
  }
}

/** Puts a new object in the place of each stripped one. */
export function restoreStrippedParts({ descriptions, holders }: StrippedParts): void {
  const made = new Map<unknown, object>();
  for (const [{ className, text, hidden }, part] of descriptions) made.set(part, MAKERS[className](text, hidden));
  for (const holder of holders) replaceIn(holder, (part) => made.get(part) ?? part);
  for (const [{ shown, hidden }, part] of descriptions) {
    defineAll(made.get(part)!, shown, true);
    defineAll(made.get(part)!, hidden, false);
  }
}
