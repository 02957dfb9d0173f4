import { DataSource } from 'typeorm';
import { createDatabase, hasServer } from '../../support/database.js';
import { fuzz } from './differential.js';
import { KINDS, RARE_KINDS } from './fired.js';

// The embedded database stops answering after some 280 sequences, so it gets a run too short to fire every kind.
const sequences = Number(process.env.FUZZ_SEQUENCES ?? (hasServer ? 300 : 200));
const seed = Number(process.env.FUZZ_SEED ?? 20_270_102);

it(
  `predicts and observes ${sequences} generated sequences exactly as PostgreSQL runs them`,
  async () => {
    const database = await createDatabase();
    const dataSource = await new DataSource(database.options).initialize();
    try {
      const tally = await fuzz(await dataSource.createQueryRunner().connect(), sequences, { seed });
      if (process.env.FUZZ_SEQUENCES) process.stdout.write(`${JSON.stringify({ seed, tally }, null, 2)}\n`);

      const refused = Object.values(tally.refused).reduce((sum, count) => sum + count, 0);
      expect(refused / tally.sequences).toBeLessThan(0.01);
      expect(tally.changing / tally.sequences).toBeGreaterThan(0.3);
      expect(Object.keys(tally.errors)).toEqual(expect.arrayContaining(['23502', '23503', '23505', '23514']));
      expect(tally.reordered / tally.sequences).toBeLessThan(0.01);
      expect(tally.notifying).toBeGreaterThan(0);
      if (sequences < 300) return;
      const offered = await dataSource.query(
        `SELECT FROM pg_available_extensions WHERE name = 'moddatetime'`,
      );
      const excused = [
        ...(offered.length > 0 ? [] : ['moddatetime']),
        ...(sequences < 2000 ? RARE_KINDS : []),
      ];
      expect(KINDS.filter((kind) => !tally.fired[kind] && !excused.includes(kind))).toEqual([]);
    } finally {
      await dataSource.destroy();
      await database.close();
    }
  },
  sequences * 500,
);
