import { readFileSync } from 'node:fs';
import { ANOMALIES } from './anomalies.js';
import { CLASSES, describeOnServer, useBarrierApp } from './barrier-app.js';

const page = readFileSync(new URL('../../../docs/isolation.md', import.meta.url), 'utf8');
const [header, , ...published] = /^\| Anomaly .*(\n\|.*)+/m
  .exec(page)![0]
  .split('\n')
  .map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.replaceAll(/[`*]/g, '').trim()),
  );

it('the published table has every class and every staged anomaly, and no other', () => {
  expect(header).toEqual(['Anomaly', ...Object.keys(CLASSES)]);
  expect(published.map(([name]) => name)).toEqual(Object.keys(ANOMALIES));
});

for (const [name, isolation] of Object.entries(CLASSES)) {
  describeOnServer(`under ${name}`, () => {
    const track = useBarrierApp(isolation);

    it.each(published.map((row) => [row[0], row[header.indexOf(name)]]))(
      '%s is as published: %s',
      async (anomaly, claim) => {
        const inTurn = await ANOMALIES[anomaly](track(), false);
        const overlapping = await ANOMALIES[anomaly](track(), true);
        expect(inTurn ? 'allowed' : overlapping ? 'on overlap' : 'prevented').toBe(claim);
      },
    );
  });
}
