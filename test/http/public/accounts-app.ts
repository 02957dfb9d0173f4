import { createHash, randomBytes, randomUUID } from 'node:crypto';
import {
  BadRequestException,
  Body,
  ConflictException,
  Controller,
  Injectable,
  Post,
  Req,
  SetMetadata,
  UnauthorizedException,
} from '@nestjs/common';
import { APP_GUARD, Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { Effect, Plannable } from 'nestjs-plannable';
import request from 'supertest';
import { Column, DataSource, Entity, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { SECRET, startApp, type AppSetup, type TestApp } from '../../support/app.js';

@Entity()
export class Account {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text', { unique: true }) email!: string;
  @Column('int', { default: 0 }) wrongCodes!: number;
  @Column('text', { nullable: true }) code!: string | null;
}

@Entity()
export class Reset {
  @PrimaryColumn('uuid') id!: string;
  @Column('text') email!: string;
}

@Entity()
export class Purchase {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text', { nullable: true }) buyer!: string | null;
}

const jwt = new JwtService({ secret: SECRET });
export const bearer = (sub: string, expiresIn = 600) => ({
  authorization: `Bearer ${jwt.sign({ sub }, { expiresIn })}`,
});

export const Public = () => SetMetadata('public', true);

/** The guard from Nest's documentation. It also tells a public route who is signed in, if anyone is. */
@Injectable()
export class TokenGuard {
  constructor(private readonly reflector: Reflector) {}

  canActivate(context) {
    const incoming = context.switchToHttp().getRequest();
    try {
      incoming.user = { id: jwt.verify(incoming.headers.authorization.slice('Bearer '.length)).sub };
    } catch {
      if (!this.reflector.get('public', context.getHandler())) throw new UnauthorizedException();
    }
    return true;
  }
}

export const digestOf = (text: string) => createHash('sha256').update(text).digest('hex');

export const mailed: string[] = [];

@Injectable()
class Mailer {
  @Effect({ type: 'reset_mailed', describe: (to: string, link: string) => ({ to, link }) })
  sendReset(_to: string, link: string): void {
    mailed.push(link);
  }
}

@Controller()
class AccountsController {
  constructor(
    private readonly db: DataSource,
    private readonly mailer: Mailer,
  ) {}

  @Post('sign-up')
  @Public()
  @Plannable({ anonymous: true })
  async signUp(@Body('email') email: string) {
    if (await this.db.manager.existsBy(Account, { email })) throw new ConflictException('Taken.');
    const { id } = await this.db.manager.save(Account, { email });
    return { id, session: `session-of-${email}` };
  }

  @Post('forgot')
  @Public()
  @Plannable({ anonymous: true })
  async forgot(@Body('emails') emails: string[]) {
    for (const email of emails) {
      await this.db.manager.findOneByOrFail(Account, { email });
      const id = randomUUID();
      await this.db.manager.insert(Reset, { id, email });
      this.mailer.sendReset(email, `https://example.com/reset/${id}`);
    }
  }

  /** Replaces the account's earlier link, which has a part in each of two tables. */
  @Post('resend')
  @Public()
  @Plannable({ anonymous: true })
  async resend(@Body('email') email: string) {
    const [id, code] = [randomUUID(), randomBytes(24).toString('base64url')];
    await this.db.manager.remove(await this.db.manager.findBy(Reset, { email }));
    await this.db.manager.insert(Reset, { id, email });
    await this.db.manager.update(Account, { email }, { code: digestOf(code) });
    this.mailer.sendReset(email, `https://example.com/reset/${id}/${code}`);
  }

  @Post('confirm')
  @Public()
  @Plannable({ anonymous: true })
  async confirm(@Body('email') email: string) {
    await this.db.manager.increment(Account, { email }, 'wrongCodes', 1);
    throw new BadRequestException('Wrong code.');
  }

  @Post('checkout')
  @Public()
  @Plannable({ anonymous: true })
  checkout(@Req() { user }) {
    return this.db.manager.save(Purchase, { buyer: user?.id ?? null });
  }

  @Post('apply')
  @Public()
  @Plannable({ anonymous: true, approval: () => true })
  apply(@Body('email') email: string) {
    return this.db.manager.save(Account, { email });
  }

  @Post('orders')
  @Plannable()
  order(@Req() { user }) {
    return this.db.manager.save(Purchase, { buyer: user.id });
  }
}

/** An app behind a global guard, with public routes. */
export function startAccountsApp({ options, ...setup }: AppSetup) {
  return startApp({
    entities: [Account, Reset, Purchase],
    controllers: [AccountsController],
    providers: [Mailer, { provide: APP_GUARD, useClass: TokenGuard }],
    options: {
      caller: (incoming) => incoming.user.id,
      canApprove: (incoming) => incoming.user.id === 'iris',
      guards: [TokenGuard],
      show: [Account, Reset, Purchase],
      ...options,
    },
    ...setup,
  });
}

/** That app, for the tests of the enclosing `describe`. */
export function accountsApp(setup: AppSetup = {}) {
  const app = {} as TestApp & { stranger: ReturnType<typeof request> };
  beforeAll(async () => {
    const started = await startAccountsApp(setup);
    Object.assign(app, started, { stranger: request(started.url) });
  });
  beforeEach(async () => {
    await app.dataSource.query('TRUNCATE account, reset, purchase RESTART IDENTITY');
    mailed.length = 0;
  });
  afterAll(() => app.close());
  return app;
}
