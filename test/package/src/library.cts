// A library of the app's own. It is CommonJS, whatever the app is.
import { Injectable } from '@nestjs/common';
import * as plannable from 'nestjs-plannable';
import { DeadLetters, Effect, Plannable, PlanContext, PlanEvents, Planner, Source } from 'nestjs-plannable';
import * as client from 'nestjs-plannable/client';

export const required = { ...plannable, ...client };

@Injectable()
export class Pager {
  readonly paged: unknown[] = [];

  @Source({ name: 'rota', version: (name: string) => name })
  async onCall(): Promise<string> {
    return 'grace';
  }

  @Effect({ type: 'paged' })
  async page(recipient: unknown): Promise<void> {
    this.paged.push(recipient);
  }
}

@Injectable()
export class Alerts {
  constructor(
    readonly context: PlanContext,
    readonly planner: Planner,
    readonly events: PlanEvents,
    readonly deadLetters: DeadLetters,
    private readonly pager: Pager,
  ) {}

  @Plannable({ operation: 'alert' })
  async alert(withFunction: boolean): Promise<void> {
    this.context.warn({ code: 'night', message: 'It is night.' });
    await this.pager.page(withFunction ? () => {} : await this.pager.onCall());
  }
}
