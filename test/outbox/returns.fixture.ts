import { Effect } from 'nestjs-plannable';

export class Gateway {
  @Effect({ type: 'rejected' })
  async deferredWithResult(): Promise<string> {
    return 'id';
  }

  @Effect({ describe: (to: string) => ({ to }) })
  async deferred(_to: string): Promise<void> {}

  @Effect({ inline: { placeholder: () => 'id' } })
  async inline(): Promise<string> {
    return 'id';
  }
}
