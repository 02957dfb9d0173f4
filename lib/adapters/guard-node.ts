import { outsideScope } from '../scope/context.js';
import { guardHttp2 } from './network/http2.js';
import { guardAgents, guardDispatchers, guardFetch } from './network/requests.js';
import { guardSockets } from './network/sockets.js';
import { guardOtherDrivers } from './typeorm/other-drivers.js';
import { absorbRefusals } from './unhandled-rejections.js';

let isNodeGuarded = false;

/** Keeps code in a scope from reaching the outside world through Node itself. */
export function guardNode(): void {
  // The app may have replaced the global dispatcher since the last run.
  guardDispatchers();
  absorbRefusals();
  if (isNodeGuarded) return;
  isNodeGuarded = true;
  outsideScope(guardHttp2);
  guardSockets();
  guardAgents();
  guardFetch();
  guardOtherDrivers();
}
