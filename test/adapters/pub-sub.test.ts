import { PubSub } from 'graphql-subscriptions';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

const pubSub = new PubSub();
const heard: unknown[] = [];
let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({});
  await pubSub.subscribe('posts', (event) => heard.push(event));
});
afterAll(() => lab.close());

it('subscribers hear nothing of a preview, and hear an execution once, as it was published', async () => {
  const plan = await lab.preview(async () => {
    const post = { title: 'Hello' };
    await pubSub.publish('posts', post);
    post.title = 'Changed';
  });
  expect(plan).toMatchObject({ status: 'ready', effects: [{ type: 'subscription_publish', count: 1 }] });
  expect(heard).toEqual([]);
  await lab.http.post(plan.links.execute).expect(200);
  expect(heard).toEqual([{ title: 'Hello' }]);
});
