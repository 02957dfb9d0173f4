import { outsideScope } from '../context.js';
import { guardHttp2 } from './http2.js';
import { guardOtherDrivers } from './other-drivers.js';
import { absorbRefusals } from './rejections.js';
import { guardAgents, guardDispatchers, guardFetch } from './requests.js';
import { guardSockets } from './sockets.js';

let installed = false;

/** Keeps code in a scope from reaching the outside world. Outside a scope each patch is one context lookup. */
export function installNetworkGuard(): void {
  // The app may have replaced the global dispatcher since the last run.
  guardDispatchers();
  absorbRefusals();
  if (installed) return;
  installed = true;
  outsideScope(guardHttp2);
  guardSockets();
  guardAgents();
  guardFetch();
  guardOtherDrivers();
}
