import { Inject, Injectable, Module } from '@nestjs/common';
import { Args, Query, Resolver } from '@nestjs/graphql';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Plannable, Planner } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { startApp } from '../support/app.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

@Injectable()
class Vault {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Plannable({ operation: 'empty_vault', authorize: (caller) => caller === 'ada' })
  empty() {
    return this.db.query('DELETE FROM coin');
  }
}

@Module({ providers: [Vault] })
class SecondModule {}

let lab: Lab;
const coins = async () => (await lab.dataSource.query('TABLE coin')).length;
beforeAll(async () => void (lab = await startScriptedApp({ providers: [Vault], imports: [SecondModule] })));
beforeEach(() => lab.reset('CREATE TABLE coin (id int); INSERT INTO coin VALUES (1)'));
afterAll(() => lab.close());

describe("a provider's method with authorize", () => {
  it('cannot be called directly, in any module that provides it', async () => {
    const vaults = lab.app.get(Vault, { each: true });
    expect(new Set(vaults).size).toBe(2);
    for (const vault of vaults) await expect(vault.empty()).rejects.toMatchObject({ code: 'plan_required' });
    expect(await coins()).toBe(1);
  });

  it("cannot be called from another operation's plan", async () => {
    expect(blockers(await lab.preview(() => lab.app.get(Vault).empty()))).toEqual(['plan_required']);
  });

  it('runs through Planner for a caller who is allowed', async () => {
    const planner = lab.app.get(Planner);
    await expect(planner.preview('empty_vault', [], { caller: 'bob' })).rejects.toMatchObject({
      code: 'not_authorized',
    });
    const plan = await planner.preview('empty_vault', [], { caller: 'ada' });
    await planner.execute(plan.plan_id, { caller: 'ada' });
    expect(await coins()).toBe(0);
  });
});

@Resolver()
class VaultResolver {
  @Query(() => Boolean)
  @Plannable()
  empty(@Args('id', { type: () => String }) _id: string) {}
}

@WebSocketGateway()
class VaultGateway {
  @Plannable()
  @SubscribeMessage('empty')
  empty() {}
}

// A gateway that is provided by a factory needs no WebSocket driver.
it.each([
  [VaultResolver, /GraphQL resolver.*call Planner/],
  [{ provide: 'GATEWAY', useFactory: () => new VaultGateway() }, /gateway's handler.*call Planner/],
])('the app does not start with @Plannable on a handler of another transport', async (provider, message) => {
  await expect(startApp({ database: lab.database, providers: [provider] })).rejects.toThrow(message);
});
