import { SpanStatusCode, trace } from '@opentelemetry/api';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { PlanEvents } from 'nestjs-plannable';
import { until } from '../support/until.js';
import { HIDDEN, useLettersApps } from '../support/letters-app.js';

const start = useLettersApps();
const exporter = new InMemorySpanExporter();
const TYPES = [
  'plan.previewed',
  'plan.executed',
  'plan.refused',
  'plan.revoked',
  'decision.aborted',
  'effect.delivered',
  'effect.dead',
];

beforeAll(() =>
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  ),
);
afterAll(() => trace.disable());

it('emits each event once, with no hidden value', async () => {
  const office = await start({ options: { delivery: { attempts: 1 } } });
  const seen: { type: string; event }[] = [];
  for (const type of TYPES) office.app.get(PlanEvents).on(type, (event) => seen.push({ type, event }));
  office.room.onSend = (to) => to === 'a.1' && Promise.reject(new Error(HIDDEN));
  const { body: decision } = await office.http.post('/decisions').send({}).expect(200);
  const stale = await office.preview('a', { headers: { 'Decision-Id': decision.decision_id } });
  const revoked = await office.preview('b');
  const done = await office.run('a', { count: 2 });
  for (let repeat = 0; repeat < 2; repeat++) {
    await office.execute(done).expect(200);
    await office.execute(stale).expect(409);
    await office.http.delete(revoked.links.self).expect(200);
  }
  expect(seen).toMatchObject([
    ...[stale, revoked, done].map((plan) => ({ type: 'plan.previewed', event: { plan, caller: 'ada' } })),
    { type: 'plan.executed', event: { operation: 'write', execution: { plan_id: done.plan_id } } },
    { type: 'effect.delivered', event: { planId: done.plan_id, type: 'letter', attempts: 1 } },
    { type: 'effect.dead', event: { id: `${done.plan_id}-1` } },
    { type: 'plan.refused', event: { planId: stale.plan_id, problem: { code: 'plan_stale' } } },
    { type: 'decision.aborted', event: { decisionId: decision.decision_id } },
    { type: 'plan.revoked', event: { plan: { plan_id: revoked.plan_id } } },
  ]);
  expect(JSON.stringify(seen)).not.toContain(HIDDEN);
});

it('lets no listener fail, hold up or alter an answer', async () => {
  const office = await start();
  const events = office.app.get(PlanEvents);
  const statuses: string[] = [];
  events.on('plan.previewed', () => Promise.reject(Object.create(null)));
  events.on('plan.previewed', () => new Promise(() => {}));
  events.on('plan.previewed', ({ plan }) => (plan.status = 'altered'));
  const unsubscribe = events.on('plan.previewed', ({ plan }) => statuses.push(plan.status));
  expect((await office.preview('a')).status).toBe('ready');
  unsubscribe();
  await office.preview('b');
  expect(statuses).toEqual(['ready']);
});

it('records spans that hold names and ids, and no values', async () => {
  const office = await start({ options: { delivery: { attempts: 1 } } });
  exporter.reset();
  office.room.onSend = () => Promise.reject(new TypeError(HIDDEN));
  const [stale, done] = [await office.preview('a'), await office.run('a')];
  await office.execute(stale).expect(409);
  await until(() => exporter.getFinishedSpans().length >= 5);
  const about = (plan) => ({ 'plannable.operation': 'write', 'plannable.plan_id': plan.plan_id });
  const [ok, failed] = [{ code: SpanStatusCode.UNSET }, { code: SpanStatusCode.ERROR }];
  const delivery = {
    'plannable.plan_id': done.plan_id,
    'plannable.effect': 'letter',
    'plannable.attempt': 1,
  };
  const spans = exporter.getFinishedSpans().toSorted((a, b) => a.name.localeCompare(b.name));
  expect(spans.map(({ name, attributes, status, events }) => [name, attributes, status, events])).toEqual([
    ['plannable.deliver', { ...delivery, 'error.type': 'TypeError' }, failed, []],
    ['plannable.execute', about(done), ok, []],
    ['plannable.execute', { ...about(stale), 'error.type': 'plan_stale' }, failed, []],
    ['plannable.preview', { ...about(stale), 'plannable.status': 'ready' }, ok, []],
    ['plannable.preview', { ...about(done), 'plannable.status': 'ready' }, ok, []],
  ]);
});
