import { Body, Controller, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import { JwtModule, JwtService } from '@nestjs/jwt';
import bcrypt from 'bcrypt';
import { Effect, Plannable } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp, type TestApp } from '../support/app.js';

const MARKER = 'planted-marker-7f3a';
const mails = [];
const tokens = [];
const logs = [];

@Entity()
class Account {
  @PrimaryGeneratedColumn() id: number;
  @Column({ unique: true }) email: string;
  @Column() password: string;
}

@Injectable()
class Mailer {
  @Effect()
  async confirm(account: Account, link: string): Promise<void> {
    mails.push({ to: account.email, link });
  }
}

@Controller('accounts')
@UseGuards(NameGuard)
class Accounts {
  constructor(
    @Inject(DataSource) private readonly dataSource: DataSource,
    @Inject(JwtService) private readonly jwt: JwtService,
    @Inject(Mailer) private readonly mailer: Mailer,
  ) {}

  @Post()
  @Plannable({ show: [Account] })
  async signUp(@Body() { email, password }) {
    const account = await this.dataSource.manager.save(Account, {
      email,
      password: await bcrypt.hash(password, 4),
    });
    const token = await this.jwt.signAsync({ sub: account.id, note: MARKER });
    tokens.push(token);
    await this.mailer.confirm(account, `https://example.com/confirm?token=${token}`);
    return { id: account.id };
  }
}

let app: TestApp;
beforeAll(async () => {
  const log = (...parts) => logs.push(parts);
  app = await startApp({
    entities: [Account],
    controllers: [Accounts],
    providers: [Mailer],
    imports: [JwtModule.register({ secret: 'signing key', signOptions: { expiresIn: '1d' } })],
    logger: { log, warn: log, error: log, debug: log, verbose: log },
  });
});
afterAll(() => app.close());

const preview = async (email: string) =>
  (await app.http.post('/accounts/plan').send({ email, password: MARKER }).expect(200)).body;

it('a sign-up with a salted password and a token over the new id needs only the two decorators', async () => {
  const plan = await preview('ann@example.com');
  expect(plan.changes[0].rows[0].after).toEqual({
    id: { $unknown: 'account#1' },
    email: 'ann@example.com',
    password: { $hidden: true },
  });

  const { body } = await app.http.post(plan.links.execute).expect(200);
  const stored = await app.dataSource.manager.findOneBy(Account, { email: 'ann@example.com' });
  expect(await bcrypt.compare(MARKER, stored.password)).toBe(true);
  expect(app.app.get(JwtService).verify(mails[0].link.split('=')[1]).sub).toBe(body.result.body.id);
});

it('neither the password nor the token is in any plan, page, refusal, log line or stored byte', async () => {
  const [plan, rival] = [await preview('bob@example.com'), await preview('bob@example.com')];
  const seen = [
    plan,
    (await app.http.post(plan.links.execute).expect(200)).body,
    (await app.http.post(rival.links.execute).expect(409)).body,
    await preview('bob@example.com'),
  ];
  for (const part of ['', '/changes', '/effects', '/manifest'])
    seen.push((await app.http.get(plan.links.self + part).expect(200)).body);

  const tables = await app.dataSource.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'plannable'`);
  const stored = [];
  for (const { tablename } of tables)
    stored.push(
      ...(await app.dataSource.query(`TABLE plannable.${tablename}`)).flatMap(Object.values).map(String),
    );
  const everything = JSON.stringify([seen, logs, stored]);

  expect(stored.length).toBeGreaterThan(20);
  for (const secret of [
    MARKER,
    Buffer.from(MARKER).toString('hex'),
    '$2b$',
    ...tokens.map((token) => token.split('.')[1]),
  ]) {
    expect(everything).not.toContain(secret);
  }
});
