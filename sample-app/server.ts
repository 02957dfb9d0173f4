import { type INestApplication, VersioningType } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DataSource } from 'typeorm';
import { AppModule } from './app.module.js';
import { type TestDatabase, startEmbeddedDatabase } from 'nestjs-plannable/testing';
import { seedIfEmpty } from './database/seed.js';
import type { Settings } from './settings.js';
import { serveSwaggerUi } from './swagger-ui.js';

export interface Server {
  readonly app: INestApplication;
  readonly url: string;
  /** Stops the app, then closes its database. */
  close(): Promise<void>;
}

/** Serves the app with its sample data. It listens on loopback only, because the sample tokens are public. */
export async function startServer(settings: Settings, given?: TestDatabase): Promise<Server> {
  const database = given ?? (await openDatabase(settings));
  let app: INestApplication | undefined;
  const close = async (): Promise<void> => {
    await app?.close();
    await database.close();
  };

  try {
    app = await NestFactory.create(AppModule.forRoot(settings, database.options), {
      logger: ['fatal', 'error', 'warn'],
      abortOnError: false,
    });
    app.enableVersioning({ type: VersioningType.URI });
    serveSwaggerUi(app);
    await seedIfEmpty(app.get(DataSource));
    await app.listen(settings.port, '127.0.0.1');
    return { app, url: await app.getUrl(), close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function openDatabase({ databaseUrl }: Settings): Promise<TestDatabase> {
  if (!databaseUrl) return startEmbeddedDatabase();
  return { options: { type: 'postgres', url: databaseUrl }, close: () => Promise.resolve() };
}
