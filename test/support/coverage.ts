// Vitest ends its workers with a signal, so they must write their coverage before that.
import { takeCoverage } from 'node:v8';
import { afterAll } from 'vitest';

afterAll(() => takeCoverage());
