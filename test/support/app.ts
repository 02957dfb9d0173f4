import { Injectable, UnauthorizedException } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PlannableModule } from 'nestjs-plannable';
import request from 'supertest';
import { DataSource } from 'typeorm';
import { createDatabase, type Database } from './database.js';

export const SECRET = 'a test secret that is long enough to pass';

/** Takes `Authorization: Bearer <name>` to be the user with that id. */
@Injectable()
export class NameGuard {
  canActivate(context) {
    const incoming = context.switchToHttp().getRequest();
    const id = incoming.headers.authorization?.replace('Bearer ', '');
    if (!id) throw new UnauthorizedException();
    incoming.user = { id };
    return true;
  }
}

export interface AppSetup {
  entities?;
  controllers?;
  providers?;
  imports?;
  /** For `PlannableModule.forRoot`. */
  options?;
  /** For `TypeOrmModule.forRoot`. */
  orm?;
  platform?: 'express' | 'fastify';
  /** For `FastifyAdapter`. */
  fastify?;
  /** Runs before `app.init()`, as `main.ts` would. */
  configure?;
  /** A database to share with another app. By default the app gets one of its own. */
  database?: Database;
  logger?;
  /** Nest's option of that name, which may wrap each provider. */
  instrument?;
}

export type TestApp = Awaited<ReturnType<typeof startApp>>;

/** A small Nest app with the library installed, listening on a loopback port. */
export async function startApp(setup: AppSetup) {
  const { entities = [], controllers = [], providers = [], imports = [], logger = false } = setup;
  const database = setup.database ?? (await createDatabase());
  let app;
  const close = async () => {
    await app?.close();
    if (!setup.database) await database.close();
  };
  try {
    const module = await Test.createTestingModule(
      {
        imports: [
          TypeOrmModule.forRoot({
            ...database.options,
            entities,
            synchronize: true,
            retryAttempts: 0,
            ...setup.orm,
          }),
          TypeOrmModule.forFeature(entities, setup.orm?.name),
          PlannableModule.forRoot({
            secret: SECRET,
            caller: (incoming) => incoming.user?.id,
            guards: [NameGuard],
            ...setup.options,
          }),
          ...imports,
        ],
        controllers,
        providers,
      },
      { instrument: setup.instrument } as object,
    ).compile();
    app =
      setup.platform === 'fastify'
        ? module.createNestApplication(new FastifyAdapter(setup.fastify), { logger })
        : module.createNestApplication({ logger });
    await setup.configure?.(app);
    await app.listen(0, '127.0.0.1');
  } catch (error) {
    await close().catch(() => undefined);
    throw error;
  }

  const url: string = await app.getUrl();
  const as = (user: string) => request.agent(url).set('Authorization', `Bearer ${user}`);
  const dataSource: DataSource = app.get(setup.orm?.name ? `${setup.orm.name}DataSource` : DataSource);
  return { app, url, database, dataSource, as, http: as('ada'), close };
}
