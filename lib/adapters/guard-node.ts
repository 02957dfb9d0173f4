import { outsideScope } from '../scope/context.js';
import { guardFiles } from './files/guard-files.js';
import { guardConnections } from './network/connections.js';
import { guardDatagrams } from './network/datagrams.js';
import { guardHttp2 } from './network/http2.js';
import { guardAgents, guardDispatchers, guardFetch } from './network/requests.js';
import { guardResponses } from './network/responses.js';
import { guardSockets } from './network/sockets.js';
import { guardProcesses } from './processes/guard-processes.js';
import { guardOtherDrivers } from './typeorm/other-drivers.js';
import { absorbRefusals } from './unhandled-rejections.js';

let isNodeGuarded = false;

// These two note where each socket connects to, which Node does not keep for a Unix socket or for a UDP host's name.
// They cannot wait for the first run, since an app's clients connect while it starts.
guardConnections();
guardDatagrams();

/** Keeps code in a scope from reaching the outside world through Node itself. Throws, for every run, if it cannot. */
export function guardNode(): void {
  // The app may have replaced the global dispatcher since the last run.
  guardDispatchers();
  absorbRefusals();
  if (isNodeGuarded) return;
  guardFiles();
  guardProcesses();
  outsideScope(guardHttp2);
  guardSockets();
  guardResponses();
  guardAgents();
  guardFetch();
  guardOtherDrivers();
  isNodeGuarded = true;
}
