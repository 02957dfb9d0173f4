export interface PlannableMcpOptions {
  /** Where it is served, under the app's global prefix. Default `'mcp'`. */
  readonly path?: string;
  /** The origins, such as `'https://app.example.com'`, whose pages may call it. By default none may. */
  readonly allowedOrigins?: readonly string[];
  /** How the server introduces itself to clients. */
  readonly name?: string;
  readonly version?: string;
}

export const MCP_OPTIONS = Symbol.for('nestjs-plannable.mcp-options');

export function resolveOptions({
  path = 'mcp',
  allowedOrigins = [],
  name = 'nestjs-plannable',
  version = '1',
}: PlannableMcpOptions): Required<PlannableMcpOptions> {
  return { path, name, version, allowedOrigins: [allowedOrigins].flat().map(originOf) };
}

/** Normalises an origin to the form that a browser sends in `Origin`. */
function originOf(given: string): string {
  const url = URL.parse(given);
  if (url?.host && !url.host.includes('*')) return `${url.protocol}//${url.host}`;
  throw new Error(
    `PlannableMcpModule's allowedOrigins has ${JSON.stringify(given)}, which is not an origin. List each one whole, such as "https://app.example.com".`,
  );
}
