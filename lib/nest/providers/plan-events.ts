import { Injectable } from '@nestjs/common';
import { EventBus } from '../../lifecycle/events.js';
import { SharedClass } from '../../plan/shared-class.js';

/** Lets an app subscribe to the life cycle: `events.on('plan.executed', ({ execution }) => ...)`. */
@Injectable()
@SharedClass('PlanEvents')
export class PlanEvents extends EventBus {}
