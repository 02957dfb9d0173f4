import { ClientError } from './client-error.js';

type Scalar = string | number | boolean;

export type QueryParameters = Readonly<Record<string, Scalar | readonly Scalar[] | undefined>>;

const ABSOLUTE = /^(?:[a-z][a-z\d+.-]*:)?\/\//i;

/** Makes every URL that the client requests, so that credentials go nowhere else. */
export class BaseUrl {
  readonly #root: URL;

  constructor(baseUrl: string | URL) {
    this.#root = new URL(baseUrl);
    if (!/^https?:$/.test(this.#root.protocol))
      throw new TypeError('baseUrl must start with http:// or https://.');
    if (!this.#root.pathname.endsWith('/')) this.#root.pathname += '/';
  }

  /** Accepts a path with or without the base URL's own path in front, since the server's links include it. */
  resolve(path: string, query: QueryParameters = {}): URL {
    const { origin, pathname } = this.#root;
    const isWhole = ABSOLUTE.test(path) || path.startsWith(pathname);
    const url = new URL(isWhole ? path : `./${path.replace(/^\//, '')}`, this.#root);
    if (url.origin !== origin || !url.pathname.startsWith(pathname)) {
      const message = `${path} is outside ${origin}${pathname}, so nothing was sent. Give a path under it.`;
      throw new ClientError(message, { code: 'outside_base_url' });
    }
    for (const [name, values = []] of Object.entries(query))
      for (const value of [values].flat()) url.searchParams.append(name, String(value));
    return url;
  }
}
