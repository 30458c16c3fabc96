/** What PostgreSQL and the embedded store each provide. */
export interface Connections {
  /** For messages. It holds no password. */
  readonly name: string;
  connect(): Promise<Connection>;
  end(): Promise<void>;
}

export interface Connection {
  query(text: string, parameters: readonly unknown[]): Promise<{ rows: unknown[] }>;
  release(): void;
}
