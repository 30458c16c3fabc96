import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchFolder } from './command.js';

/** For this test only. */
export function selfSigned({ names = 'IP:127.0.0.1' } = {}): { cert: string; key: string } {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const [cert, key] = [join(folder.path, 'cert.pem'), join(folder.path, 'key.pem')];
  const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=llmgw -addext subjectAltName=${names}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });
  return { cert, key };
}
