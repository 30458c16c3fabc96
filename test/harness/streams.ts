/** Reads a streamed reply piece by piece. */
export class StreamReader {
  text = '';
  readonly #reader: ReadableStreamDefaultReader<string>;

  constructor(readonly response: Response) {
    if (!response.body) throw new Error('the reply has no body');
    this.#reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  }

  get events(): number {
    return this.text.split('\n\n').length - 1;
  }

  async readEvents(count: number): Promise<this> {
    while (this.events < count) if (!(await this.#read())) throw new Error(`the stream ended early: ${this.text}`);
    return this;
  }

  /** Rejects if the connection is cut. */
  async readToEnd(): Promise<string> {
    while (await this.#read());
    return this.text;
  }

  leave(): Promise<void> {
    return this.#reader.cancel();
  }

  async #read(): Promise<boolean> {
    const { done, value = '' } = await this.#reader.read();
    this.text += value;
    return !done;
  }
}

/** Runs `task` `count` times, at most `width` at once. */
export async function inParallel<Result>(
  { count, width = count }: { count: number; width?: number },
  task: (index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  let next = 0;
  const work = async (): Promise<void> => {
    while (next < count) {
      const index = next++;
      results[index] = await task(index);
    }
  };
  await Promise.all(Array.from({ length: width }, work));
  return results;
}
