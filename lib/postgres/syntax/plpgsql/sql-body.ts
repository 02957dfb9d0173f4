import { Cursor } from './cursor.js';
import type { Program, Step } from './program.js';

/** Reads the body of a function in `LANGUAGE sql`: statements, of which the last gives the result. */
export function parseSqlBody(source: string, { returnsVoid }: { returnsVoid: boolean }): Program {
  const cursor = new Cursor(source);
  const body: Step[] = [];
  cursor.take('begin', 'atomic');
  while (!cursor.isAtEnd && cursor.peek() !== 'end') {
    const { line } = cursor;
    const query = { text: cursor.take('return') ? `SELECT ${cursor.until()}` : cursor.until() };
    while (cursor.take(';'));
    const givesResult = !returnsVoid && ['', 'end'].includes(cursor.peek());
    body.push(
      givesResult ? { line, kind: 'return query', query } : { line, kind: 'sql', query, setsFound: false },
    );
  }
  return { body, prefersColumns: true, isComplete: true, targets: [], returns: [] };
}
