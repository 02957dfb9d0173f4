import { once } from 'node:events';
import { createServer } from 'node:net';
import { BullModule, getQueueToken } from '@nestjs/bullmq';
import { Inject, Injectable } from '@nestjs/common';
import { CommandBus, CommandHandler, CqrsModule } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { ClientProxy, ClientsModule, RmqRecordBuilder, Transport } from '@nestjs/microservices';
import { RmqRecordSerializer } from '@nestjs/microservices/serializers/rmq-record.serializer.js';
import { Effect } from 'nestjs-plannable';
import { lastValueFrom } from 'rxjs';
import { DataSource } from 'typeorm';
import { outline, startScriptedApp } from '../support/scripted-app.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

class Amount {
  #cents = 1250;
  double() {
    return this.#cents * 2;
  }
  toJSON() {
    return (this.#cents / 100).toFixed(2);
  }
}

class User {
  id = 1;
  passwordHash = 'hash';
  toJSON() {
    return { id: this.id };
  }
}

const closers = [];
afterEach(async () => {
  for (const close of closers.splice(0).toReversed()) await close();
});

async function labWith(setup) {
  const lab = await startScriptedApp(setup);
  closers.push(lab.close);
  return lab;
}

(hasRedis ? describe : describe.skip)('a BullMQ queue (needs redis-server)', () => {
  it('is an effect without being listed, with the effect’s key as the job id', async () => {
    const redis = await startRedis();
    closers.push(redis.close);
    const connection = { host: '127.0.0.1', port: redis.port };
    const lab = await labWith({
      imports: [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'video' })],
    });
    const queue = lab.app.get(getQueueToken('video'));

    const plan = await lab.preview(async () => {
      await queue.add('encode', { file: 1 });
      await queue.add('encode', { file: 2 }, { jobId: 'mine' });
      await queue.addBulk([{ name: 'encode', data: { file: 3 } }]);
    });
    expect(plan.effects.map(({ type, count }) => [type, count])).toEqual([
      ['job_queued:video', 2],
      ['jobs_queued:video', 1],
    ]);
    expect(await queue.count()).toBe(0);

    await lab.execute(plan).expect(200);
    await until(async () => (await queue.count()) === 3);
    const jobs = Object.fromEntries((await queue.getJobs()).map(({ id, data }) => [data.file, id]));
    expect(jobs).toEqual({ 1: `${plan.plan_id}-0`, 2: 'mine', 3: `${plan.plan_id}-2-0` });
    expect((await queue.add('direct', {})).id).toMatch(/^\d+$/);
  });

  it('gets the data that a direct call gives it, with toJSON applied', async () => {
    const redis = await startRedis();
    closers.push(redis.close);
    const connection = { host: '127.0.0.1', port: redis.port };
    const lab = await labWith({
      imports: [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'pay' })],
    });
    const queue = lab.app.get(getQueueToken('pay'));
    const handler = async () => {
      await queue.add('pay', { amount: new Amount(), user: new User() });
    };

    await lab.direct(handler).expect(201);
    await lab.run(handler);
    await until(async () => (await queue.count()) === 2);
    const data = { amount: '12.50', user: { id: 1 } };
    expect((await queue.getJobs()).map((job) => job.data)).toEqual([data, data]);
  });
});

it('ClientProxy.emit is an effect without being listed', async () => {
  let received = '';
  const server = createServer((socket) => socket.on('data', (chunk) => (received += chunk)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closers.push(() => void server.close());
  const options = { host: '127.0.0.1', port: server.address().port };
  const lab = await labWith({
    imports: [ClientsModule.register([{ name: 'BUS', transport: Transport.TCP, options }])],
  });

  const plan = await lab.preview(async () => {
    lab.app.get('BUS').emit('unawaited', { n: 1 });
    await lastValueFrom(lab.app.get('BUS').emit('awaited', { n: 2 }));
  });
  expect([plan.effects, received]).toMatchObject([[{ type: 'event_emitted', count: 2 }], '']);
  await lab.execute(plan).expect(200);
  await until(() => received.includes('"awaited"'));
  expect(received.match(/"pattern":"\w+"/g)).toEqual(['"pattern":"unawaited"', '"pattern":"awaited"']);
});

it("a message's record reaches the client's serializer as it does in a direct call", async () => {
  const published = [];
  // Nest's serializer for RabbitMQ, on a client that keeps what it would publish.
  class Client extends ClientProxy {
    serializer = new RmqRecordSerializer();
    connect = async () => {};
    close() {}
    dispatchEvent = async (packet) => void published.push(JSON.stringify(this.serializer.serialize(packet)));
  }
  const lab = await labWith({ providers: [{ provide: 'BUS', useValue: new Client() }] });
  const handler = async () => {
    const record = new RmqRecordBuilder({ amount: new Amount() })
      .setOptions({ headers: { tenant: 'acme' } })
      .build();
    await lastValueFrom(lab.app.get('BUS').emit('paid', record));
  };

  await lab.direct(handler).expect(201);
  await lab.run(handler);
  const message = '{"pattern":"paid","data":{"amount":"12.50"},"options":{"headers":{"tenant":"acme"}}}';
  expect(published).toEqual([message, message]);
});

it('event listeners and CQRS commands run inside the scope', async () => {
  const sent = [];
  class Archive {}

  @Injectable()
  class Listeners {
    constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

    @OnEvent('closed')
    async log() {
      await this.dataSource.query(`INSERT INTO log VALUES ('closed')`);
    }

    @Effect({ type: 'mail' })
    @OnEvent('closed')
    async mail(to: string): Promise<void> {
      sent.push(to);
    }
  }

  @CommandHandler(Archive)
  class ArchiveHandler {
    constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

    execute() {
      return this.dataSource.query('DELETE FROM ticket');
    }
  }

  const lab = await labWith({
    imports: [EventEmitterModule.forRoot(), CqrsModule.forRoot()],
    providers: [Listeners, ArchiveHandler],
  });
  await lab.reset(
    'CREATE TABLE log (line text); CREATE TABLE ticket (id int); INSERT INTO ticket VALUES (1)',
  );
  const plan = await lab.preview(async () => {
    await lab.app.get(CommandBus).execute(new Archive());
    await lab.app.get(EventEmitter2).emitAsync('closed', 'ann');
  });
  expect([outline(plan), plan.effects[0].type, sent]).toEqual([
    ['delete ticket x1', 'insert log x1'],
    'mail',
    [],
  ]);
  await lab.execute(plan).expect(200);
  expect([await lab.dataSource.query('TABLE log'), sent]).toEqual([[{ line: 'closed' }], ['ann']]);
});
