import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';

const BUILD = 9222;
const PACKAGE = `llama.cpp=${BUILD}=cpu*`;
const SETTING = 'LLMGW_LLAMA_SERVER';

/** Vitest's global setup: installs once, before the workers start and outside any test's time limit. */
export default async function setup(): Promise<void> {
  await findLlamaServer();
}

/** The path of `llama-server`: from the setting, else `PATH`, else the per-user cache, which is filled if need be. */
export async function findLlamaServer(): Promise<string> {
  const configured = process.env[SETTING];
  if (!configured) return findOnPath('llama-server') ?? (await findOrInstallInCache());
  if (!isExecutable(configured)) {
    throw new Error(`${SETTING}: ${configured} is not an executable file; set it to the path of llama-server`);
  }
  return resolve(configured);
}

async function findOrInstallInCache(): Promise<string> {
  const prefix = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'llmgw', `llamacpp-${BUILD}`);
  const server = join(prefix, 'bin', 'llama-server');
  // A conda environment embeds its own path and cannot be renamed into place, so a marker records completion.
  const marker = join(prefix, '.complete');
  if (existsSync(marker) && isExecutable(server)) return server;

  const create = ['create', '--yes', '--override-channels', '--channel', 'conda-forge'];
  const byHand = [
    `  micromamba ${create.join(' ')} --prefix "$HOME/llamacpp" '${PACKAGE}'`,
    `  export ${SETTING}="$HOME/llamacpp/bin/llama-server"`,
  ].join('\n');
  const micromamba = findOnPath('micromamba');
  if (!micromamba) {
    throw new Error(
      `neither llama-server nor micromamba is on PATH; set ${SETTING} to your own build, or install micromamba and run:\n${byHand}`,
    );
  }

  process.stderr.write(`Installing llama.cpp b${BUILD} (0.9 GB) from conda-forge into ${prefix}\n`);
  await rm(prefix, { recursive: true, force: true });
  const installer = spawn(micromamba, [...create, '--quiet', '--prefix', prefix, PACKAGE], {
    stdio: ['ignore', process.stderr.fd, process.stderr.fd],
  });
  await once(installer, 'exit');
  if (installer.exitCode !== 0) {
    const outcome = installer.signalCode ?? `status ${installer.exitCode}`;
    throw new Error(
      `micromamba could not install llama.cpp (${outcome}); set ${SETTING} to your own build, or run:\n${byHand}`,
    );
  }
  await writeFile(marker, '');
  return server;
}

function findOnPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, program)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
