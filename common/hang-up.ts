// A standby closes every connection without a word, and so does a leader that refuses a caller's TLS.

/** `setting` is where the caller lists the controls. */
export function hangUpFix(setting: string): string {
  return `a standby hangs up like this, so list every control in \`${setting}\`; if it is the leader, see its log, and check both ends' TLS`;
}

/** Whether this is one of the ways in which grpc-js words a connection that was accepted, and closed before any answer. */
export function isHangUp(cause: string): boolean {
  return /No connection established.*(ECONNRESET|EPIPE|Failed to connect|socket disconnected)/.test(cause);
}
