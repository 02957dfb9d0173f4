const BACKSLASH = 0x5c;

/** Reads a `bytea` in either of the forms that `bytea_output` chooses between. */
export function bytesOf(text: string): Buffer {
  if (text.startsWith('\\x')) return Buffer.from(text.slice(2), 'hex');
  // In the `escape` form, a backslash is followed by another one or by three octal digits.
  const bytes = Buffer.alloc(text.length);
  let length = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code !== BACKSLASH || text.charCodeAt(++at) === BACKSLASH) bytes[length++] = code;
    else bytes[length++] = Number.parseInt(text.slice(at, (at += 2) + 1), 8);
  }
  return bytes.subarray(0, length);
}
