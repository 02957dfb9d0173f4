import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { PlansGuard } from '../http/endpoints/plans-guard.js';
import { ToolRegistry } from './tool-registry.js';

/** The MCP endpoint has the same guards as the plan endpoints. */
@Injectable()
export class McpGuard implements CanActivate {
  constructor(@Inject(ToolRegistry) private readonly registry: ToolRegistry) {}

  canActivate(context: ExecutionContext): Promise<boolean> {
    return new PlansGuard(this.registry).canActivate(context);
  }
}
