import { refuseOrAwaitCommit, type EffectKind } from '../undeclared-effect.js';
import { guardingScope } from './exemptions.js';
import { describePeer, isAllowed, type Peer } from './peer.js';

/**
 * Undefined if the running code may reach a peer now. Otherwise the call must wait for this promise, which rejects
 * with the refusal, or resolves once the execution that it belongs to has committed.
 */
export function permissionToReach(kind: EffectKind, peerOf: () => Peer): Promise<void> | undefined {
  const scope = guardingScope();
  if (!scope) return undefined;
  const peer = peerOf();
  return isAllowed(scope.app.allowHosts, peer)
    ? undefined
    : refuseOrAwaitCommit(scope, kind, describePeer(peer));
}
