/** A cookie with no `Path` gets the folder of the request that set it, and an execute's is not the route's. */
export function withDefaultPath(cookie: string, url: string): string {
  if (/;\s*path\s*=\s*\//i.test(cookie)) return cookie;
  const folder = new URL(url, 'http://localhost').pathname.replace(/\/[^/]*$/, '').replaceAll(';', '%3B');
  return `${cookie}; Path=${folder || '/'}`;
}
