import { isIPv4, isIPv6 } from 'node:net';

/** The IPv6 prefixes whose last 32 bits are an IPv4 client's address: a dual-stack socket's, and NAT64's. */
const EMBEDS_IPV4 = ['0:0:0:0:0:ffff', '64:ff9b:0:0:0:0'];

/**
 * The address by which a stranger is counted, from the platform's `request.ip`. For IPv6 it is the /64 network, since
 * one host can use every address in that. Whatever is no address counts as one client.
 */
export function clientAddress(ip = ''): string {
  // Some proxies add the client's port, which changes with each connection.
  const address = ip.replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2').replace(/%.*/, '');
  if (isIPv4(address)) return address;
  if (!isIPv6(address)) return 'unknown';
  const groups = groupsOf(address);
  if (!EMBEDS_IPV4.includes(groups.slice(0, 6).join(':'))) return `${groups.slice(0, 4).join(':')}::/64`;
  const halves = groups.slice(6).map((group) => parseInt(group, 16));
  return halves.flatMap((half) => [half >> 8, half & 0xff]).join('.');
}

/** All eight groups, in lower case and without leading zeros, as `URL` spells them. */
function groupsOf(address: string): string[] {
  const sides = new URL(`http://[${address}]`).hostname.slice(1, -1).split('::');
  const [head = [], tail = []] = sides.map((side) => side.split(':').filter(Boolean));
  return [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
}
