import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';

export interface StoredMail {
  readonly messageId: string;
  readonly to: string;
  readonly subject: string;
  readonly text: string;
}

/** Every call makes a new file, so a mail that was sent twice shows twice. */
export async function writeToMailFolder(
  folder: string,
  message: Buffer | AsyncIterable<Buffer>,
): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeFile(path.join(folder, `${Date.now()}-${randomUUID()}.eml`), message);
}

/** The mails in a folder, by recipient. It reads the plain ASCII mail that this app sends, not all of MIME. */
export async function readMailFolder(folder: string): Promise<StoredMail[]> {
  const files = (await readdir(folder)).filter((file) => file.endsWith('.eml'));
  const messages = await Promise.all(files.map((file) => readFile(path.join(folder, file), 'utf8')));
  return messages.map(parse).sort((a, b) => a.to.localeCompare(b.to));
}

function parse(message: string): StoredMail {
  const [headers = '', ...body] = message.split('\n\n');
  const header = (name: string): string => new RegExp(`^${name}:\\s+(.*)$`, 'm').exec(headers)?.[1] ?? '';
  return {
    messageId: header('Message-ID'),
    to: header('To'),
    subject: header('Subject'),
    text: body.join('\n\n'),
  };
}
