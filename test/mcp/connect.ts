import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

export type Agent = Awaited<ReturnType<typeof connect>>;

/** The official client, signed in with a bearer token. */
export async function connect(url: string, token: string, mode: 'legacy' | 'auto' = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return {
    client,
    call: async (name: string, input = {}) => {
      const result = await client.callTool({ name, arguments: input });
      const [{ text }] = result.content as { text: string }[];
      return {
        isError: result.isError ?? false,
        data: JSON.parse(JSON.stringify(result.structuredContent)),
        text,
      };
    },
  };
}
