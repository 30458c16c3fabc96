import { UserError } from '../common/errors.js';

const statuses = { invalid_request: 400, invalid_token: 401, not_found: 404, conflict: 409 };

/** An operator's request that cannot be met. Throwing it rolls back whatever the request had changed. */
export class AdminError extends UserError {
  readonly status: number;

  constructor(
    readonly code: keyof typeof statuses,
    message: string,
  ) {
    super(message);
    this.status = statuses[code];
  }
}
