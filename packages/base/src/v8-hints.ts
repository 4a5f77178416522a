// V8 stores a field as a small integer until it first holds anything else. It then throws away all compiled code that
// reads the field, and small calls are slow for thousands of runs. These keep the fields of the hot path to one kind of
// number. `node --trace-deopt` shows when one is missing.

/** Equal to 0, but stored as a double. For a count or an address that may pass 2 GiB. */
export const DOUBLE_ZERO = -0;

/** A number from a `Float64Array` is stored as a double even if it is whole. This makes it an integer again. */
export const narrowIfWhole = (value: number): number => ((value | 0) === value ? value | 0 : value);
