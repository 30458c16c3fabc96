// Whether a reply arrived whole. `problem` is asked once the body has ended.

const newline = 0x0a;
const ending = Buffer.from('data: [DONE]\n\n');

/** Counts lines and parses nothing, so that the load generator stays cheaper than what it measures. */
export class StreamCheck {
  #lines = 0;
  #tail: Buffer = Buffer.alloc(0);

  constructor(private readonly tokens: number) {}

  read(chunk: Buffer): void {
    for (let at = chunk.indexOf(newline); at !== -1; at = chunk.indexOf(newline, at + 1)) this.#lines++;
    this.#tail = chunk.length >= ending.length ? chunk : Buffer.concat([this.#tail.subarray(-ending.length), chunk]);
  }

  problem(): string | undefined {
    if (!this.#tail.subarray(-ending.length).equals(ending)) return 'no [DONE] at the end';
    // An event is a line and a blank line. Besides the tokens there are the role and [DONE], and no usage.
    const events = this.#lines / 2;
    const expected = this.tokens + 2;
    return events === expected ? undefined : `${events} events in place of ${expected}`;
  }
}

export class WholeCheck {
  readonly #chunks: Buffer[] = [];

  constructor(private readonly tokens: number) {}

  read(chunk: Buffer): void {
    this.#chunks.push(chunk);
  }

  problem(): string | undefined {
    try {
      const reply: { usage?: { completion_tokens?: number } } = JSON.parse(Buffer.concat(this.#chunks).toString());
      const tokens = reply.usage?.completion_tokens;
      return tokens === this.tokens ? undefined : `${tokens ?? 'no'} tokens in place of ${this.tokens}`;
    } catch {
      return 'not a JSON object';
    }
  }
}
