import 'reflect-metadata';
import {
  createPrivateKey,
  createPublicKey,
  type KeyObject,
  randomBytes,
  webcrypto,
  X509Certificate,
} from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { messageOf, UserError } from '../errors.js';
import { commonNameOf, nodeUnit } from './identity.js';
import { generateKey, pemOf } from './keys.js';

export type Holder =
  | { readonly role: 'server'; readonly hosts: readonly string[] }
  | { readonly role: 'node' | 'client'; readonly name: string };

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** So that a host whose clock is a little behind takes a new certificate. */
const backdateMs = 5 * 60_000;

/** The cluster's own certificate authority. Public ones do not issue certificates for clients. */
export class Authority {
  private constructor(
    readonly certificate: X509Certificate,
    private readonly key: KeyObject,
  ) {}

  static async create(lifetimeMs: number): Promise<Authority> {
    const key = generateKey();
    const name = [{ CN: [`llmgw CA ${randomBytes(4).toString('hex')}`] }];
    const publicKey = spkiOf(createPublicKey(key));
    const made = await x509.X509CertificateGenerator.create({
      ...validFor(lifetimeMs),
      subject: name,
      issuer: name,
      publicKey,
      signingKey: await signingKeyOf(key),
      signingAlgorithm: algorithm,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
      ],
    });
    return new Authority(new X509Certificate(made.toString()), key);
  }

  static async load(files: { readonly ca: string; readonly key: string }): Promise<Authority> {
    try {
      const certificate = new X509Certificate(await readFile(files.ca));
      const key = createPrivateKey(await readFile(files.key));
      if (!certificate.ca || !certificate.checkPrivateKey(key)) throw new Error("that is not this authority's key");
      if (key.asymmetricKeyDetails?.namedCurve !== 'prime256v1') throw new Error('only P-256 keys can sign here');
      return new Authority(certificate, key);
    } catch (cause) {
      const fix = '`llmgw-ctl cert init-ca` makes an authority';
      throw new UserError(`cannot sign with ${files.ca} and ${files.key}: ${messageOf(cause)}; ${fix}`, { cause });
    }
  }

  get pems(): { cert: string; key: string } {
    return { cert: this.certificate.toString(), key: pemOf(this.key) };
  }

  /** With a new key. */
  async issue(holder: Holder, lifetimeMs: number): Promise<{ cert: string; key: string }> {
    const key = generateKey();
    return { cert: await this.certify(holder, createPublicKey(key), lifetimeMs), key: pemOf(key) };
  }

  certify(holder: Holder, publicKey: KeyObject, lifetimeMs: number): Promise<string> {
    if (holder.role !== 'server') {
      const subject: x509.JsonName = [...(holder.role === 'node' ? [{ OU: [nodeUnit] }] : []), { CN: [holder.name] }];
      const usage = new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]);
      return this.#sign({ subject, publicKey, extensions: [usage] }, lifetimeMs);
    }
    // Clients check these names alone, and never the subject.
    const names = holder.hosts.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }));
    const extensions = [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(names),
    ];
    return this.#sign({ subject: [{ CN: ['llmgw server'] }], publicKey, extensions }, lifetimeMs);
  }

  /** The same holder, key and uses, once two thirds of its time have passed. Otherwise undefined. */
  async renewIfDue(old: X509Certificate, lifetimeMs: number): Promise<string | undefined> {
    const [fromMs, toMs] = [Date.parse(old.validFrom) + backdateMs, Date.parse(old.validTo)];
    if (Date.now() < toMs - (toMs - fromMs) / 3) return undefined;
    if (!old.verify(this.certificate.publicKey) || old.ca)
      throw new UserError(`the certificate of ${commonNameOf(old)} is not one that \`tls.ca_key\` can renew`);
    const { subjectName, extensions } = new x509.X509Certificate(old.raw);
    const kept = extensions.filter(
      (one) => one instanceof x509.ExtendedKeyUsageExtension || one instanceof x509.SubjectAlternativeNameExtension,
    );
    return this.#sign({ subject: subjectName, publicKey: old.publicKey, extensions: kept }, lifetimeMs);
  }

  async #sign(
    contents: { subject: x509.JsonName | x509.Name; publicKey: KeyObject; extensions: x509.Extension[] },
    lifetimeMs: number,
  ): Promise<string> {
    const signed = await x509.X509CertificateGenerator.create({
      ...validFor(lifetimeMs),
      subject: contents.subject,
      issuer: new x509.X509Certificate(this.certificate.raw).subjectName,
      publicKey: spkiOf(contents.publicKey),
      signingKey: await signingKeyOf(this.key),
      signingAlgorithm: algorithm,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        await x509.AuthorityKeyIdentifierExtension.create(spkiOf(this.certificate.publicKey)),
        ...contents.extensions,
      ],
    });
    return `${signed.toString()}\n`;
  }
}

function validFor(lifetimeMs: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - backdateMs), notAfter: new Date(Date.now() + lifetimeMs) };
}

function spkiOf(publicKey: KeyObject): x509.PublicKey {
  return new x509.PublicKey(publicKey.export({ type: 'spki', format: 'der' }));
}

function signingKeyOf(key: KeyObject): Promise<webcrypto.CryptoKey> {
  return webcrypto.subtle.importKey('pkcs8', key.export({ type: 'pkcs8', format: 'der' }), algorithm, false, ['sign']);
}
