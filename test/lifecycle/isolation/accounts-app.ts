import {
  Body,
  Controller,
  Get,
  Inject,
  Injectable,
  NotFoundException,
  Param,
  Post,
  UseGuards,
} from '@nestjs/common';
import { Plannable, Source } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type AppSetup } from '../../support/app.js';

export const SCHEMA = `
  DROP TABLE IF EXISTS account, permit, visit;
  CREATE TABLE account (id serial PRIMARY KEY, balance int, note text);
  CREATE TABLE permit (holder text); CREATE TABLE visit (path text);
  INSERT INTO account (balance) VALUES (10), (20); INSERT INTO permit VALUES ('ada')`;

@Injectable()
export class Rates {
  current = { rate: 2, etag: 'v1' };
  broken = false;

  @Source({ name: 'rates', version: ({ etag }) => etag })
  async versioned() {
    if (this.broken) throw new Error('down');
    return this.current;
  }

  @Source({ name: 'weather', maxAge: 300 })
  async unversioned() {
    return 'sunny';
  }
}

/** `POST /notes` reads account 1 and any source that its body names, and writes account 2. */
export async function startAccountsApp(plannable = {}, setup: AppSetup = {}) {
  @Controller()
  class Bank {
    constructor(
      @Inject(DataSource) private readonly db: DataSource,
      @Inject(Rates) private readonly rates: Rates,
    ) {}

    @Get('accounts/:id')
    @UseGuards(NameGuard)
    async account(@Param('id') id: string) {
      const [account] = await this.db.query('SELECT * FROM account WHERE id = $1', [id]);
      if (!account) throw new NotFoundException();
      return account;
    }

    @Get('rates')
    publicRates() {
      return this.rates.versioned();
    }

    @Get('counted')
    async counted() {
      await this.db.query(`INSERT INTO visit VALUES ('counted')`);
      return this.db.query('SELECT holder FROM permit');
    }

    @Post('notes')
    @UseGuards(NameGuard)
    @Plannable({ operation: 'note', show: ['account'], ...plannable })
    async note(@Body() body) {
      await this.db.query('SELECT balance FROM account WHERE id = 1');
      if (body?.source) await this.rates[body.source]();
      await this.db.query('UPDATE account SET note = $1 WHERE id = 2', [body?.note ?? 'noted']);
    }
  }

  const app = await startApp({ ...setup, controllers: [Bank], providers: [Rates] });
  await app.dataSource.query(SCHEMA);
  return {
    ...app,
    rates: app.app.get(Rates),
    preview: async (body = {}, headers = {}) =>
      (await app.http.post('/notes/plan').set(headers).send(body)).body,
    execute: async (plan) => (await app.http.post(plan.links.execute)).body,
    storedNote: async () => (await app.dataSource.query('SELECT note FROM account WHERE id = 2'))[0].note,
  };
}
