// Writes protobuf's wire format. The library builds each message and then walks its schema, which took a tenth of the
// picker's time for a short request, and copies a body once more.
import type { DescField } from '@bufbuild/protobuf';

/** A number is whole, from 0 to 2³¹ - 1. A list is a message, in which the absent fields are left out. */
type Value = number | string | Uint8Array | Fields;
export type Fields = readonly (Field | undefined)[];

interface Field {
  /** Absent for a piece. */
  readonly tag: number | undefined;
  readonly value: Value;
  /** The varint after the tag: the number itself, or else the value's length. */
  readonly head: number;
  readonly bytes: number;
}

const wireType = { varint: 0, delimited: 2 };

export function field({ number }: Pick<DescField, 'number'>, value: Value): Field {
  if (typeof value === 'number') {
    const tag = 8 * number + wireType.varint;
    return { tag, value, head: value, bytes: varintBytes(tag) + varintBytes(value) };
  }
  const tag = 8 * number + wireType.delimited;
  const head =
    typeof value === 'string' ? Buffer.byteLength(value) : value instanceof Uint8Array ? value.length : bytesOf(value);
  return { tag, value, head, bytes: varintBytes(tag) + varintBytes(head) + head };
}

/** A list of these stands for their bytes, joined. */
export function piece(value: Uint8Array): Field {
  return { tag: undefined, value, head: 0, bytes: value.length };
}

export function encode(fields: Fields): Buffer {
  const output = Buffer.allocUnsafe(bytesOf(fields));
  write(fields, output, 0);
  return output;
}

function bytesOf(fields: Fields): number {
  return fields.reduce((bytes, one) => bytes + (one?.bytes ?? 0), 0);
}

function varintBytes(value: number): number {
  return value < 0x80 ? 1 : 1 + varintBytes(value >>> 7);
}

function write(fields: Fields, output: Buffer, start: number): void {
  let at = start;
  for (const one of fields) {
    if (!one) continue;
    const { tag, head, value } = one;
    const valueAt = tag === undefined ? at : writeVarint(head, output, writeVarint(tag, output, at));
    if (typeof value === 'string') output.write(value, valueAt);
    else if (value instanceof Uint8Array) output.set(value, valueAt);
    else if (typeof value !== 'number') write(value, output, valueAt);
    at += one.bytes;
  }
}

/** Returns the offset after it. */
function writeVarint(value: number, output: Buffer, at: number): number {
  output[at] = value < 0x80 ? value : (value & 0x7f) | 0x80;
  return value < 0x80 ? at + 1 : writeVarint(value >>> 7, output, at + 1);
}
