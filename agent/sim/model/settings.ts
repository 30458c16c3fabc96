export interface EngineSettings {
  /** Sequences that can run at once. */
  readonly slots: number;
  readonly kvTokens: number;
  readonly blockSize: number;
  /** Tokens that one step may compute, decode and prefill together. It is raised to `slots` if below. */
  readonly stepTokens: number;
  /** 0 makes prefill free. */
  readonly prefillTokensPerSec: number;
  /** The time of a step that decodes one sequence. */
  readonly tokenMs: number;
  /** The fraction of `tokenMs` that each further sequence adds to a step. */
  readonly batchSlowdown: number;
  readonly schedulingPolicy: 'fcfs' | 'priority';
}

/** Round figures for an 8B model with 16-bit weights on one H100. */
export const defaultEngineSettings: EngineSettings = {
  slots: 32,
  kvTokens: 448_000,
  blockSize: 16,
  stepTokens: 8192,
  prefillTokensPerSec: 25_000,
  tokenMs: 7,
  batchSlowdown: 0.015,
  schedulingPolicy: 'fcfs',
};

export function stepDurationMs(settings: EngineSettings, sequences: number, prefillTokens: number): number {
  const { tokenMs, batchSlowdown, prefillTokensPerSec } = settings;
  const prefillMs = prefillTokensPerSec === 0 ? 0 : (1000 * prefillTokens) / prefillTokensPerSec;
  return tokenMs * (1 + batchSlowdown * (sequences - 1)) + prefillMs;
}
