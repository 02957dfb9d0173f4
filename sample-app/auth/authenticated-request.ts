import type { Request } from 'express';
import type { User } from '../users/user.entity.js';

export interface AuthenticatedRequest extends Request {
  /** Set by `BearerAuthGuard`. */
  user?: User;
}
