import { isUtf8 } from 'node:buffer';

type ContentType = string | readonly string[] | undefined;

export function isMultipart(contentType: ContentType): boolean {
  return /^\s*multipart\//i.test(String(contentType));
}

/** The boundary that a multipart body's type names. A client makes up a new one each time it sends the same form. */
export function boundaryOf(contentType: ContentType): string | undefined {
  const match = isMultipart(contentType) && /;\s*boundary=(?:"([^"]+)"|([^\s;]+))/i.exec(String(contentType));
  return match ? (match[1] ?? match[2]) : undefined;
}

/** What stands between the boundaries: each part, with its headers. The app's own parser judges whether they are sound. */
export function partsOf(body: Buffer, boundary: string): Buffer[] {
  const delimiter = Buffer.from(`--${boundary}`, 'latin1');
  const parts: Buffer[] = [];
  let start = 0;
  for (let end; (end = body.indexOf(delimiter, start)) >= 0; start = end + delimiter.length)
    parts.push(body.subarray(start, end));
  return [...parts, body.subarray(start)];
}

/** A part as text. Of a binary file, that is only its headers, which have its name. */
export function textOf(part: Buffer): string {
  return (isUtf8(part) ? part : part.subarray(0, Math.max(0, part.indexOf('\r\n\r\n')))).toString();
}
