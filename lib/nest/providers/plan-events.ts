import { Injectable } from '@nestjs/common';
import { EventBus } from '../../lifecycle/events.js';

/** Lets an app subscribe to the life cycle: `events.on('plan.executed', ({ execution }) => ...)`. */
@Injectable()
export class PlanEvents extends EventBus {}
