import { once } from 'node:events';
import { jest } from '@jest/globals';
import { BullModule, getQueueToken } from '@nestjs/bull';
import * as mq from '@nestjs/bullmq';
import { Inject, Injectable } from '@nestjs/common';
import Bull from 'bull';
import { FlowProducer, Queue, Worker } from 'bullmq';
import { Effect } from 'nestjs-plannable';
import { HTTP_RUNTIME } from '../../lib/http/http-runtime.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

@Injectable()
class Jobs {
  constructor(@Inject(mq.getQueueToken('mq')) readonly queue: Queue) {}

  @Effect() async removeJob(id: string): Promise<void> {
    await (await this.queue.getJob(id))?.remove();
  }
}

(hasRedis ? describe : describe.skip)('a job queue (needs redis-server)', () => {
  let lab: Lab;
  let redis;
  let flows;
  const queues = Object.create(null);

  beforeAll(async () => {
    redis = await startRedis();
    const connection = { host: '127.0.0.1', port: redis.port };
    queues.ownBull = new Bull('ownBull', { redis: connection });
    queues.ownMq = new Queue('ownMq', { connection });
    lab = await startScriptedApp({
      imports: [
        BullModule.registerQueue({ name: 'bull', redis: connection }),
        mq.BullModule.registerQueue({ name: 'mq', connection }),
        mq.BullModule.registerFlowProducer({ name: 'flows', connection }),
      ],
      providers: [Jobs],
    });
    queues.bull = lab.app.get(getQueueToken('bull'));
    queues.mq = lab.app.get(mq.getQueueToken('mq'));
    flows = lab.app.get(mq.getFlowProducerToken('flows'));
  });
  afterAll(async () => {
    await Promise.all([lab.close(), queues.ownBull.close(), queues.ownMq.close()]);
    await redis.close();
  });
  beforeEach(() => queues.ownBull.client.flushall());

  const keys = async () => (await queues.ownBull.client.keys('*')).toSorted();
  const effects = (plan) => plan.effects.map(({ type, count }) => `${type} x${count}`);

  it("defers each form of Bull's add, with ids that make a second delivery harmless", async () => {
    const { bull } = queues;
    const plan = await lab.preview(async () => {
      await bull.add({ n: 0 });
      await bull.add({ n: 1 }, { attempts: 2 });
      await bull.add('named', { n: 2 }, { jobId: 'mine' });
      await bull.addBulk([{ data: { n: 3 } }]);
    });
    expect([effects(plan), await keys()]).toEqual([['job_queued:bull x3', 'jobs_queued:bull x1'], []]);
    await lab.execute(plan).expect(200);
    await until(async () => (await bull.count()) === 4);
    const jobs = (await bull.getJobs(['waiting'])).toSorted((a, b) => a.data.n - b.data.n);
    expect(jobs.map(({ id, name, opts }) => [id, name, opts.attempts])).toEqual([
      [`${plan.plan_id}-0`, '__default__', 1],
      [`${plan.plan_id}-1`, '__default__', 2],
      ['mine', 'named', 1],
      [`${plan.plan_id}-3-0`, '__default__', 1],
    ]);
  });

  it.each<[string, (queue) => unknown, object]>([
    ["a job's", (queue) => queue.add('job', {}, { removeOnComplete: true }), {}],
    [
      "a bulk job's",
      (queue) => queue.addBulk([{ name: 'job', data: {}, opts: { removeOnComplete: true } }]),
      {},
    ],
    ["a worker's", (queue) => queue.add('job', {}, { jobId: 'mine' }), { removeOnComplete: { count: 0 } }],
  ])(
    'runs a BullMQ job once when it is delivered again after %s removeOnComplete',
    async (_name, add, options) => {
      const plan = await lab.preview(async () => {
        await add(queues.mq);
      });
      const { outbox } = (await lab.app.get(HTTP_RUNTIME).start()).services.database;
      jest
        .spyOn(outbox, 'recordOrdered')
        .mockRejectedValueOnce(new Error('The result of the delivery was lost.'));
      await lab.execute(plan).expect(200);
      await until(() => queues.mq.count());
      const worker = new Worker('mq', async () => {}, {
        connection: { host: '127.0.0.1', port: redis.port },
        ...options,
      });
      await once(worker, 'completed');
      await worker.close();

      const mine = [plan.plan_id];
      await lab.dataSource.query('UPDATE plannable.outbox SET due_at = now() WHERE plan_id = $1', mine);
      const delivered = `SELECT attempts FROM plannable.outbox WHERE plan_id = $1 AND state = 'delivered'`;
      await until(async () => (await lab.dataSource.query(delivered, mine)).length > 0);
      expect([await lab.dataSource.query(delivered, mine), await queues.mq.count()]).toEqual([
        [{ attempts: 2 }],
        0,
      ]);
    },
  );

  it("leaves a BullMQ job's own deduplication as it is, and gives none to a job with a parent", async () => {
    const parent = await queues.mq.add('parent', {});
    const { plan } = await lab.run(async () => {
      await queues.mq.add('own', {}, { deduplication: { id: 'own' } });
      await queues.mq.add('child', {}, { parent: { id: parent.id, queue: queues.mq.qualifiedName } });
    });
    await until(() => queues.mq.getJob(`${plan.plan_id}-1`));
    expect((await queues.mq.getJob(`${plan.plan_id}-0`)).deduplicationId).toBe('own');
  });

  it('defers upsertJobScheduler and FlowProducer.addBulk', async () => {
    const plan = await lab.preview(async () => {
      await queues.mq.upsertJobScheduler('nightly', { pattern: '0 0 1 1 *' });
      await flows.addBulk([
        { name: 'parent', queueName: 'mq', children: [{ name: 'child', queueName: 'mq' }] },
      ]);
    });
    expect([effects(plan).toSorted(), await keys()]).toEqual([
      ['flows_queued x1', 'job_scheduled:mq x1'],
      [],
    ]);
    await lab.execute(plan).expect(200);
    await until(() => queues.mq.getJobScheduler('nightly'));
    await until(() => queues.mq.getJob(`${plan.plan_id}-1-0-0`));
  });

  it.each(['ownBull', 'ownMq'])('adds to %s, which is no provider, after the commit', async (name) => {
    const plan = await lab.preview(async () => {
      await queues[name].add('job', { n: 1 });
    });
    expect([effects(plan), await keys()]).toEqual([[`job_queued:${name} x1`], []]);
    await lab.execute(plan).expect(200);
    expect(await queues[name].count()).toBe(1);
  });

  it.each(['ownBull', 'ownMq', 'bull', 'mq'])('gives %s each job as it was at the call', async (name) => {
    class Counter {
      n = 0;
      next() {
        return this.n + 1;
      }
    }
    const queue = queues[name];
    const handler = async () => {
      const [data, options] = [{ i: 0, counter: new Counter(), at: new Date(0) }, { attempts: 1 }];
      for (; data.i < 2; data.i++, options.attempts++) {
        await queue.add('one', data, options);
        await queue.addBulk([{ name: 'bulk', data, opts: options }]);
        data.counter.n = data.counter.next();
        data.at.setTime(1000);
      }
    };
    const jobs = async () => {
      await until(async () => (await queue.count()) === 4);
      const all = await queue.getJobs(['waiting']);
      return all.map((job) => JSON.stringify([job.name, job.data, job.opts.attempts])).toSorted();
    };
    await lab.direct(handler).expect(201);
    const direct = await jobs();
    await queues.ownBull.client.flushall();
    await lab.run(handler);
    expect(await jobs()).toEqual(direct);
  });

  describe('that a handler opens and closes', () => {
    const options = () => ({ host: '127.0.0.1', port: redis.port, connectionName: 'per-call' });
    const isClosed = async () => !(await queues.ownBull.client.client('LIST')).includes('name=per-call');
    const add = (queue) => queue.add('job', {});
    const openMq = () => new Queue('ownMq', { connection: options() });

    it.each<[string, string, () => object, (queue) => unknown, string]>([
      ["BullMQ's queue", 'ownMq', openMq, add, 'close'],
      [
        'a queue that is ready',
        'ownMq',
        openMq,
        (queue) => queue.waitUntilReady().then(() => add(queue)),
        'close',
      ],
      ['a queue that is disconnected', 'ownMq', openMq, add, 'disconnect'],
      ["Bull's queue", 'ownBull', () => new Bull('ownBull', { redis: options() }), add, 'close'],
      [
        'a flow producer',
        'ownMq',
        () => new FlowProducer({ connection: options() }),
        (producer) => producer.add({ name: 'job', queueName: 'ownMq' }),
        'close',
      ],
    ])(
      'adds through %s after the commit, and leaves no connection',
      async (_name, name, open, use, close) => {
        const handler = async () => {
          const queue = open();
          await use(queue);
          await queue[close]();
        };
        await lab.direct(handler).expect(201);
        const direct = await keys();
        await queues.ownBull.client.flushall();

        const plan = await lab.preview(handler);
        await until(isClosed);
        expect([blockers(plan), plan.effects.length, await keys()]).toEqual([[], 1, []]);
        await lab.execute(plan).expect(200);
        await until(isClosed);
        const withoutIds = (all) => all.map((key) => key.replace(/[\da-f-]{36}$/, 'id')).toSorted();
        expect([await queues[name].count(), withoutIds(await keys())]).toEqual([1, withoutIds(direct)]);
      },
    );

    it('adds nothing and leaves no connection when the execute is refused', async () => {
      const plan = await lab.preview(async (_db, { mode }) => {
        const queue = openMq();
        await queue.add(mode, {});
        await queue.close();
      });
      expect((await lab.execute(plan)).body.code).toBe('plan_diverged');
      await until(isClosed);
      expect(await keys()).toEqual([]);
    });
  });

  it.each<[string, string, (queue, job) => unknown]>([
    ['ownMq', 'close', (queue) => queue.close()],
    ['ownMq', 'disconnect', (queue) => queue.disconnect()],
    ['mq', 'remove', (queue, job) => queue.remove(job.id)],
    ['mq', 'job.updateData', (_queue, job) => job.updateData({})],
    ['mq', 'drain', (queue) => queue.drain()],
    ['ownMq', 'obliterate', (queue) => queue.obliterate()],
    ['bull', 'job.remove', (_queue, job) => job.remove()],
    ['bull', 'pause', (queue) => queue.pause()],
    ['ownBull', 'empty, unawaited', (queue) => void queue.empty()],
  ])("stops %s's %s before anything is sent", async (name, _change, change) => {
    const queue = queues[name];
    const { id } = await queue.add('job', { n: 1 });
    const before = await keys();
    const plan = await lab.preview(async () => {
      await change(queue, await queue.getJob(id));
    });
    expect([blockers(plan), await keys()]).toEqual([['undeclared_effect'], before]);
    expect(plan.validation[0].repair).toContain('async removeJob');
    expect((await queue.getJob(id)).data).toEqual({ n: 1 });
  });

  it('removes a job once the repair is pasted', async () => {
    const { id } = await queues.mq.add('job', {});
    const { plan } = await lab.run(async () => {
      await lab.app.get(Jobs).removeJob(id);
    });
    expect(effects(plan)).toEqual(['jobs_remove_job x1']);
    await until(async () => (await queues.mq.count()) === 0);
  });

  it.each(['bull', 'mq'])('reads %s as a direct call does, with one assumption', async (name) => {
    const queue = queues[name];
    const { id } = await queue.add('job', {});
    const handler = async () => [
      await (await queue.getJob(id)).getState(),
      await queue.getJobCounts(),
      (await queue.getJobs(['waiting'])).length,
      await queue.count(),
      await queue.isPaused(),
    ];
    const { plan, returned } = await lab.run(handler);
    expect(plan.assumptions.map(({ dependency }) => dependency)).toEqual(['job-queue']);
    expect(returned).toEqual((await lab.direct(handler)).body.returned);
  });
});
