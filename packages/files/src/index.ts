// What the packages above may use of this one.
export {
  anyList,
  byName,
  closedObject,
  decimal,
  label,
  list,
  openObject,
  readFields,
  remark,
  whole,
  type Field,
} from './fields.js';
export { encodingOf, linesOf, parseJson, readJson, readText, Source } from './json-file.js';
