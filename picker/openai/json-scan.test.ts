import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseJson } from '../../common/json.js';
import { maxDepth, maxMembers, scanObject, valueOf } from './json-scan.js';
import { splice } from './splice.js';

const objects = fc.dictionary(fc.string({ unit: 'binary' }), fc.jsonValue({ stringUnit: 'binary' }));
const documents = fc
  .tuple(objects, fc.constantFrom('', ' ', '\t', '\r\n'))
  .map(([object, indent]) => Buffer.from(JSON.stringify(object, null, indent)));

function membersOf(bytes: Buffer) {
  const scan = scanObject(bytes);
  if (scan.kind === 'invalid') throw new Error(scan.reason);
  return scan.members;
}

test('it finds the members that JSON.parse finds', () => {
  const property = fc.property(documents, (bytes) => {
    const found = membersOf(bytes).map((member) => [member.key, JSON.parse(valueOf(bytes, member).toString())]);
    expect(found).toEqual(Object.entries(JSON.parse(bytes.toString())));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('after any small damage, it accepts exactly what JSON.parse accepts as an object', () => {
  const damage = fc.record({
    at: fc.nat(),
    remove: fc.nat(2),
    insert: fc.string({ unit: fc.constantFrom(...'"\\{}[],:-+.eE01u\n\0 tn'), maxLength: 2 }),
  });
  const property = fc.property(documents, damage, (whole, { at, remove, insert }) => {
    const cut = at % whole.length;
    const bytes = Buffer.concat([whole.subarray(0, cut), Buffer.from(insert), whole.subarray(cut + remove)]);
    const parsed = isUtf8(bytes) ? parseJson(bytes.toString()) : undefined;
    const isObject = typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed);
    expect(scanObject(bytes).kind).toBe(isObject ? 'object' : 'invalid');
  });
  fc.assert(property, { seed: 2, numRuns: 10_000 });
});

test.each(['01', '1.', '.5', '-', '1e', '1e+', '+1', 'NaN', 'tru', '"\\x"', '"\\u12g4"', '[1,]', '{"a"}'])(
  '%s is not a value',
  (value) => expect(scanObject(Buffer.from(`{"a":${value}}`)).kind).toBe('invalid'),
);

test('the limits on depth and fields are exact', () => {
  const nested = (depth: number) => Buffer.from(`{"a":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`);
  const wide = (count: number) => Buffer.from(`{${Array(count).fill('"a":0').join()}}`);
  const kinds = [nested(maxDepth), nested(maxDepth + 1), wide(maxMembers), wide(maxMembers + 1)].map(
    (bytes) => scanObject(bytes).kind,
  );
  expect(kinds).toEqual(['object', 'invalid', 'object', 'invalid']);
});

test('a splice means the same as the edit made on the parsed object', () => {
  const property = fc.property(
    documents,
    fc.array(fc.tuple(fc.oneof(fc.nat(), fc.string()), fc.option(fc.json()))),
    (bytes, changes) => {
      const members = membersOf(bytes);
      const keyOf = (choice: number | string) =>
        typeof choice === 'string' ? choice : (members[choice % members.length]?.key ?? '');
      const edits = new Map(changes.map(([choice, value]) => [keyOf(choice), value]));
      const expected = new Map(Object.entries(JSON.parse(bytes.toString())));
      for (const [key, value] of edits) {
        if (value === null) expected.delete(key);
        else expected.set(key, JSON.parse(value));
      }
      expect(new Map(Object.entries(JSON.parse(splice(bytes, members, edits).toString())))).toEqual(expected);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 1000 });
});
