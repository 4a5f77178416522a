import { expect, test } from 'vitest';
import { answerChallenge, checkProof, newChallenge } from './handshake.js';

test('the handshake proves the token both ways, without sending it, and cannot be replayed', () => {
  const hello = { purpose: 'data', job: 'j', from: 1, to: 0, epoch: 2, process: '' };
  const challenge = newChallenge();
  const response = answerChallenge('the secret', challenge, hello);
  const answer = { verdict: 'welcome', reason: '', time: 5 };
  expect(response.message.includes('the secret')).toBe(false);
  expect(checkProof('another', challenge, response.message)).toBeUndefined();
  expect(checkProof('the secret', newChallenge(), response.message)).toBeUndefined();
  expect(response.readAnswer(checkProof('the secret', challenge, response.message).seal(answer))).toBe(5);
  const impostor = checkProof('another', challenge, answerChallenge('another', challenge, hello).message);
  expect(() => response.readAnswer(impostor.seal(answer))).toThrow(/token/);
});
