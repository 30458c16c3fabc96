// Checks that bytes are one JSON object and finds where its members lie, without building it. The picker edits bodies by
// splicing bytes, so it needs positions, and a parsed 32 MiB body could take a gigabyte.
import { isUtf8 } from 'node:buffer';

export const maxDepth = 128;
export const maxMembers = 1024;

/** What a value holds, however deep, for estimating its tokens. */
interface Contents {
  /** Bytes in strings, keys and media aside. */
  textBytes: number;
  numbers: number;
  /** Inline images, audio and files: `data:` URLs, and long strings under a key named `data`. */
  media: number;
  /** If the value is an array: the strings and arrays directly in it. */
  items: number;
  /** The other values directly in it. */
  otherItems: number;
}

export interface Member {
  readonly key: string;
  /** Offsets of the key's opening quote, the value's first byte, and the byte after the value. */
  readonly start: number;
  readonly valueStart: number;
  readonly end: number;
  readonly contents: Contents;
}

export type Scan =
  | { readonly kind: 'object'; readonly members: readonly Member[] }
  | { readonly kind: 'invalid'; readonly reason: string };

export function scanObject(bytes: Buffer): Scan {
  if (!isUtf8(bytes)) return { kind: 'invalid', reason: 'it is not UTF-8' };
  try {
    return { kind: 'object', members: new Scanner(bytes).document() };
  } catch (error) {
    if (error instanceof SyntaxError) return { kind: 'invalid', reason: error.message };
    throw error;
  }
}

export function valueOf(bytes: Buffer, member: Member): Buffer {
  return bytes.subarray(member.valueStart, member.end);
}

/** The offset after the value that begins at this one, in bytes that have been scanned. */
export function endOfValue(bytes: Buffer, start: number): number {
  return start + new Scanner(bytes.subarray(start)).lengthOfValue();
}

export function hasByteOrderMark(bytes: Buffer): boolean {
  return bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
}

const ascii = (character: string): number => character.charCodeAt(0);
const quote = ascii('"');
const backslash = ascii('\\');
const comma = ascii(',');
const colon = ascii(':');
const openBrace = ascii('{');
const closeBrace = ascii('}');
const openBracket = ascii('[');
const closeBracket = ascii(']');
const minus = ascii('-');
const zero = ascii('0');
const simpleEscapes = new Set(Buffer.from('"\\/bfnrt'));
const minMediaBytes = 256;

class Scanner {
  #at = 0;
  #contents: Contents = { textBytes: 0, numbers: 0, media: 0, items: 0, otherItems: 0 };

  constructor(private readonly bytes: Buffer) {}

  document(): Member[] {
    if (hasByteOrderMark(this.bytes)) this.#at = 3;
    if (!this.#take(openBrace)) throw new SyntaxError('it does not start with `{`');
    const members: Member[] = [];
    if (!this.#take(closeBrace)) {
      do {
        if (members.length === maxMembers) throw new SyntaxError(`it has more than ${maxMembers} fields`);
        members.push(this.#member());
      } while (this.#take(comma));
      this.#expect(closeBrace);
    }
    if (this.#peek() !== undefined) this.#fail();
    return members;
  }

  lengthOfValue(): number {
    this.#value(1, false);
    return this.#at;
  }

  #member(): Member {
    this.#peek();
    const start = this.#at;
    this.#string();
    const key = JSON.parse(this.bytes.toString('utf8', start, this.#at)) as string;
    this.#expect(colon);
    this.#peek();
    const valueStart = this.#at;
    this.#contents = { textBytes: 0, numbers: 0, media: 0, items: 0, otherItems: 0 };
    this.#value(1, false);
    return { key, start, valueStart, end: this.#at, contents: this.#contents };
  }

  #value(depth: number, isData: boolean): void {
    const first = this.#peek();
    if (first === quote) {
      const start = this.#at + 1;
      const length = this.#string();
      if (length >= minMediaBytes && (isData || this.#isDataUrl(start))) this.#contents.media++;
      else this.#contents.textBytes += length;
    } else if (first === openBrace || first === openBracket) {
      if (depth === maxDepth) throw new SyntaxError(`it is nested more than ${maxDepth} levels deep`);
      this.#at++;
      if (first === openBrace) this.#object(depth + 1);
      else this.#array(depth + 1);
    } else if (!this.#word('true') && !this.#word('false') && !this.#word('null')) {
      this.#number();
      this.#contents.numbers++;
    }
  }

  #object(depth: number): void {
    if (this.#take(closeBrace)) return;
    do {
      const isData = this.#string() === 4 && this.#holds('data', this.#at - 5);
      this.#expect(colon);
      this.#value(depth, isData);
    } while (this.#take(comma));
    this.#expect(closeBrace);
  }

  #array(depth: number): void {
    if (this.#take(closeBracket)) return;
    do {
      if (depth === 2) {
        if (this.#peek() === quote || this.#peek() === openBracket) this.#contents.items++;
        else this.#contents.otherItems++;
      }
      this.#value(depth, false);
    } while (this.#take(comma));
    this.#expect(closeBracket);
  }

  /** Returns the number of bytes between the quotes. Nearly all of a body passes through this loop. */
  #string(): number {
    this.#expect(quote);
    const { bytes } = this;
    const start = this.#at;
    for (let at = start; ; at++) {
      const byte = bytes[at] ?? 0;
      if (byte > quote && byte !== backslash) continue;
      if (byte === quote) {
        this.#at = at + 1;
        return at - start;
      }
      if (byte === backslash) at += this.#escapeLength(at + 1);
      else if (byte < 0x20) this.#fail(at);
    }
  }

  #escapeLength(at: number): number {
    if (simpleEscapes.has(this.bytes[at] ?? 0)) return 1;
    if (this.bytes[at] !== ascii('u')) this.#fail(at);
    for (let digit = at + 1; digit <= at + 4; digit++) {
      const letter = (this.bytes[digit] ?? 0) | 0x20;
      if (!this.#isDigit(digit) && (letter < ascii('a') || letter > ascii('f'))) this.#fail(digit);
    }
    return 5;
  }

  #number(): void {
    if (this.bytes[this.#at] === minus) this.#at++;
    if (this.bytes[this.#at] === zero) this.#at++;
    else this.#digits();
    if (this.#word('.')) this.#digits();
    if (this.#word('e') || this.#word('E')) {
      if (!this.#word('+')) this.#word('-');
      this.#digits();
    }
  }

  #digits(): void {
    if (!this.#isDigit(this.#at)) this.#fail();
    while (this.#isDigit(this.#at)) this.#at++;
  }

  #isDigit(at: number): boolean {
    const byte = this.bytes[at] ?? 0;
    return byte >= zero && byte <= zero + 9;
  }

  #isDataUrl(at: number): boolean {
    return this.#holds('data:', at) && this.bytes.subarray(at, at + minMediaBytes).includes(';base64,');
  }

  #holds(word: string, at: number): boolean {
    for (let i = 0; i < word.length; i++) if (this.bytes[at + i] !== word.charCodeAt(i)) return false;
    return true;
  }

  #word(word: string): boolean {
    if (!this.#holds(word, this.#at)) return false;
    this.#at += word.length;
    return true;
  }

  /** Skips white space and returns the next byte. */
  #peek(): number | undefined {
    let byte = this.bytes[this.#at];
    while (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09) byte = this.bytes[++this.#at];
    return byte;
  }

  #take(byte: number): boolean {
    if (this.#peek() !== byte) return false;
    this.#at++;
    return true;
  }

  #expect(byte: number): void {
    if (!this.#take(byte)) this.#fail();
  }

  #fail(at = this.#at): never {
    throw new SyntaxError(at >= this.bytes.length ? 'it ends too early' : `byte ${at + 1} is unexpected`);
  }
}
