import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { PlansGuard } from '../http/plans-guard.js';
import { Toolbox } from './toolbox.js';

/** The MCP endpoint has the same guards as the plan endpoints. */
@Injectable()
export class McpGuard implements CanActivate {
  constructor(@Inject(Toolbox) private readonly toolbox: Toolbox) {}

  canActivate(context: ExecutionContext): Promise<boolean> {
    return new PlansGuard(this.toolbox).canActivate(context);
  }
}
