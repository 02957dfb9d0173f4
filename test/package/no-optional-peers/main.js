// Usage: node main.js <the library's embedded-database.js, in a place where PGlite is installed>
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import * as imported from 'nestjs-plannable';
import { DataSource, EntitySchema } from 'typeorm';

const require = createRequire(import.meta.url);

for (const peer of Object.keys(require('nestjs-plannable/package.json').peerDependenciesMeta)) {
  assert.throws(() => require.resolve(peer), { code: 'MODULE_NOT_FOUND' }, `${peer} is installed.`);
}
assert.deepEqual(Object.keys(require('nestjs-plannable')).sort(), Object.keys(imported));

// An entity with a class, so that the library looks for class-transformer's @Exclude on it.
class Note {}
const columns = { id: { type: Number, primary: true, generated: true }, text: { type: String } };
const entities = [new EntitySchema({ name: 'Note', target: Note, columns })];

class NotesController {
  add() {
    return app.get(DataSource).manager.save(Note, { text: 'hello' });
  }
}
const { prototype } = NotesController;
const decorators = [Post(), imported.Plannable({ operation: 'add_note', show: [Note] })];
const add = Reflect.decorate(decorators, prototype, 'add', Object.getOwnPropertyDescriptor(prototype, 'add'));
Object.defineProperty(prototype, 'add', add);
Controller('notes')(NotesController);

const { startEmbeddedDatabase } = await import(pathToFileURL(process.argv[2]).href);
const database = await startEmbeddedDatabase();

class AppModule {}
Module({
  imports: [
    TypeOrmModule.forRoot({ ...database.options, entities, synchronize: true }),
    imported.PlannableModule.forRoot({
      secret: 'a test secret that is long enough to pass',
      caller: () => 'ada',
    }),
  ],
  controllers: [NotesController],
})(AppModule);

const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
await app.listen(0, '127.0.0.1');
const post = async (path) => (await fetch((await app.getUrl()) + path, { method: 'POST' })).json();
const notes = () => app.get(DataSource).query('SELECT text FROM note');

const plan = await post('/notes/plan');
assert.equal(plan.status, 'ready', JSON.stringify(plan));
assert.equal(plan.changes[0].rows[0].after.text, 'hello');
assert.deepEqual(await notes(), []);
await post(plan.links.execute);
assert.deepEqual(await notes(), [{ text: 'hello' }]);

await app.close();
await database.close();
console.log('Previewed and executed with no optional peer.');
