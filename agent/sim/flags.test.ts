import { Command } from 'commander';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { addFlags, readFlags } from './flags.js';

function parse(...args) {
  const program = new Command().exitOverride().configureOutput({ writeErr: () => {} });
  return readFlags(addFlags(program).parse(args, { from: 'user' }));
}

afterEach(() => vi.unstubAllEnvs());

describe('the flags of llmgw-sim', () => {
  it('default to a small model on loopback', () => {
    expect(parse()).toMatchObject({ host: '127.0.0.1', port: 8000, model: 'demo-small', slots: 32, kvTokens: 448_000 });
  });

  it('grow the default KV memory with the slots, but keep a size that is given', () => {
    expect(parse('--slots', '20000').kvTokens).toBe(40_960_000);
    expect(parse('--slots', '20000', '--kv-tokens', '4096').kvTokens).toBe(4096);
  });

  it('take fractions, zeros and faults', () => {
    const settings = parse('--token-ms', '0.25', '--batch-slowdown', '0', '--faults', '{"stall":true}');
    expect(settings).toMatchObject({ tokenMs: 0.25, batchSlowdown: 0, faults: { stall: true } });
  });

  it('take the key from VLLM_API_KEY unless one is given', () => {
    vi.stubEnv('VLLM_API_KEY', 'from-env');
    expect([parse().apiKey, parse('--api-key', 'given').apiKey]).toEqual(['from-env', 'given']);
  });

  it.each([
    ['--slots', '20001', 'from 1 to 20000'],
    ['--token-ms', '-1', 'from 0 to 600000'],
    ['--kv-tokens', '8', 'give --kv-tokens from 16'],
    ['--model', '', '1 to 256 characters'],
    ['--scheduling-policy', 'lifo', 'fcfs, priority'],
    ['--faults', '{"stal":true}', 'Unknown fault `stal`'],
    ['--faults', 'stall', 'must be a JSON object'],
  ])('refuse %s %s and say what would do', (flag, value, advice) => {
    expect(() => parse(flag, value)).toThrow(advice);
  });
});
