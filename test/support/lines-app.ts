import { Body, Controller, Post, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { Entity, PrimaryColumn } from 'typeorm';
import { NameGuard, startApp, type AppSetup } from './app.js';

@Entity('line')
class Line {
  @PrimaryColumn('text') name: string;
}

export type LinesApp = Awaited<ReturnType<typeof startLinesApp>>;

/** An app whose plannable route takes a name, so that requests that overlap can be told apart by their rows. */
export async function startLinesApp(setup: AppSetup = {}) {
  let handler: (name: string) => unknown;

  @Controller()
  class LinesController {
    @Post('lines')
    @UseGuards(NameGuard)
    @Plannable({ operation: 'add_line', show: [Line] })
    async add(@Body('name') name: string) {
      await handler(name);
    }
  }

  const app = await startApp({ ...setup, entities: [Line], controllers: [LinesController] });
  const { http, dataSource } = app;
  const preview = async (name: string) => (await http.post('/lines/plan').send({ name }).expect(200)).body;
  const execute = (plan) => http.post(`/plans/${plan.plan_id}/execute`);
  const direct = async (name: string) => http.post('/lines').send({ name }).expect(201);

  return {
    ...app,
    preview,
    execute,
    direct,
    write: (name: string) => dataSource.query('INSERT INTO line VALUES ($1)', [name]),
    stored: async (): Promise<string[]> =>
      (await dataSource.query('SELECT name FROM line')).map(({ name }) => name).toSorted(),

    /** Empties the table, and sets the route's handler. */
    async use(given: typeof handler) {
      await dataSource.query('DELETE FROM line');
      handler = given;
    },

    /**
     * Overlaps previews, executes and direct calls, and checks that each plan has exactly the rows of its own request.
     * Returns the rows that should be stored.
     */
    async overlap(rowsOf = (name: string) => [name]): Promise<string[]> {
      const requests = Array.from({ length: 18 }, async (_, at) => {
        const kind = ['preview', 'direct', 'execute'][at % 3];
        const name = `${kind} ${at}`;
        if (kind === 'direct') return direct(name).then(() => rowsOf(name));
        const plan = await preview(name);
        expect([plan.status, planned(plan)]).toEqual(['ready', rowsOf(name)]);
        if (kind === 'preview') return [];
        await execute(plan).expect(200);
        return rowsOf(name);
      });
      await Promise.allSettled(requests);
      return (await Promise.all(requests)).flat().toSorted();
    },
  };
}

/** The names of the rows that a plan inserts. */
export function planned(plan): string[] {
  return plan.changes.flatMap(({ rows }) => rows.map(({ after }) => after.name)).toSorted();
}
