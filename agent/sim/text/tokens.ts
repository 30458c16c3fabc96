/** A token is four bytes of UTF-8 read as one number, so text and tokens convert both ways without a vocabulary. */
export type Tokens = Int32Array;

export const BYTES_PER_TOKEN = Int32Array.BYTES_PER_ELEMENT;

export function tokenize(text: string): Tokens {
  const tokens = new Int32Array(Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN));
  Buffer.from(tokens.buffer).write(text);
  return tokens;
}

/** The text of tokens that need no padding, such as a reply's. */
export function detokenize(tokens: Tokens): string {
  return Buffer.from(tokens.buffer, tokens.byteOffset, tokens.byteLength).toString();
}

export function joinTokens(pieces: readonly Tokens[]): Tokens {
  const tokens = new Int32Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    tokens.set(piece, offset);
    offset += piece.length;
  }
  return tokens;
}
