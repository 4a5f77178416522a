// The grammar of HCCL_ALGO in newer releases of HCCL, such as `allreduce:sequence{mesh,nhr};not(mesh_chunk)`. Each part
// names an executor and its templates, innermost level first. A later part outranks an earlier one.
import { type HcclError, show } from '@hccl/base';

type Levels = (string | undefined)[];

const OPERATORS =
  'allreduce allgather allgatherv reducescatter reducescatterv broadcast reduce scatter alltoall alltoallv alltoallvc'.split(
    ' ',
  );
const EXECUTORS = 'sole sequence parallel pipeline concur strictordered'.split(' ');
const TEMPLATES = {
  mesh: 'mesh mesh2die meshoneshot meshtwoshot meshconcur meshconcurrent meshmultilink meshchunk meshchunktwoshot'.split(
    ' ',
  ),
  nhr: 'nhr nhrmultilink nhraicpureduce nhrsinglechannel'.split(' '),
};

/** Our algorithm for one of HCCL's templates, which may be in any case and have underscores. */
export function oursForTemplate(word: string): string | undefined {
  const plain = word.toLowerCase().replaceAll('_', '');
  return Object.entries(TEMPLATES).find(([, templates]) => templates.includes(plain))?.[0];
}

const negated = (text: string): string | undefined => /^not\((.*)\)$/.exec(text)?.[1];

/** Gives levels by operator, with `*` for all. `text` has no spaces. */
export function parseExecutors(
  text: string,
  refuse: (problem: string) => HcclError,
  warn: (message: string) => void,
): Record<string, Levels> {
  const templatesOf = (list: string): Levels => {
    const levels: Levels = [];
    for (const item of list === '' ? [] : list.split(',')) {
      const [, level = levels.length, given] = /^(?:level(\d{1,3})=)?(.*)$/.exec(item)!;
      const template = negated(given) ?? given;
      const ours = oursForTemplate(template);
      if (!ours) throw refuse(`${show(template)} is not one of HCCL's templates, such as mesh and nhr`);
      if (template !== given) warn(`HCCL_ALGO: ${given} is ignored, and that level is automatic`);
      else if (template !== ours) warn(`HCCL_ALGO: ${template} runs as ${ours}`);
      levels[Number(level)] = template === given ? ours : undefined;
    }
    // HCCL closes up the levels that are left out.
    return Object.values(levels);
  };

  const levelsOf = (expression: string): Levels => {
    const [, executor = 'sole', list = expression] = /^([\w-]+)\{(.*)\}$/.exec(expression) ?? [];
    if (/[{}]/.test(list)) throw refuse(`the braces of ${show(expression)} do not match`);
    if (!EXECUTORS.includes(executor)) throw refuse(`${show(executor)} is not one of ${EXECUTORS.join(', ')}`);
    const [inner, outer, top] = templatesOf(list);
    if (executor === 'pipeline') return [inner, 'pipeline', undefined];
    if (executor !== 'sequence' && executor !== 'sole')
      warn(`HCCL_ALGO: ${expression} runs level by level, as a sequence`);
    return executor === 'sole' ? [inner, inner, inner] : [inner, outer, top];
  };

  let byOperator: Record<string, Levels> = {};
  for (const part of text.toLowerCase().replace(/;$/, '').split(';')) {
    const [, operator, expression] = /^(?:([\w-]+):)?(.*)$/.exec(part)!;
    if (expression === '') throw refuse('a separator has nothing beside it');
    if (operator !== undefined && !OPERATORS.includes(operator))
      throw refuse(`${show(operator)} is not one of ${OPERATORS.join(', ')}`);
    const levels = levelsOf(negated(expression) ?? expression);
    if (negated(expression) !== undefined) warn(`HCCL_ALGO: ${expression} is ignored`);
    else if (operator === undefined) byOperator = { '*': levels };
    else byOperator[operator] = levels;
  }
  return byOperator;
}
