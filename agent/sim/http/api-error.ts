import { STATUS_CODES } from 'node:http';

/** A refusal, which the server sends in vLLM's shape. */
export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    readonly status: number,
    message: string,
    private readonly param: string | null = null,
  ) {
    super(message);
  }

  get body(): object {
    const words = (STATUS_CODES[this.status] ?? 'Unknown').replace(/\W|Error$/g, '');
    return { error: { message: this.message, type: `${words}Error`, param: this.param, code: this.status } };
  }
}
