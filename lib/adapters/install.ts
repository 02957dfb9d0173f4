import { outsideScope } from '../scope/context.js';
import { guardHttp2 } from './network/http2.js';
import { guardAgents, guardDispatchers, guardFetch } from './network/requests.js';
import { guardSockets } from './network/sockets.js';
import { holdCommitHooks } from './typeorm-transactional.js';
import { guardOtherDrivers } from './typeorm/other-drivers.js';
import { absorbRefusals } from './unhandled-rejections.js';

let installed = false;

/** Keeps code in a scope from reaching the outside world. Outside a scope each patch is one context lookup. */
export async function installAdapters(): Promise<void> {
  // The app may have replaced the global dispatcher since the last run.
  guardDispatchers();
  absorbRefusals();
  if (!installed) {
    installed = true;
    outsideScope(guardHttp2);
    guardSockets();
    guardAgents();
    guardFetch();
    guardOtherDrivers();
  }
  await holdCommitHooks();
}
