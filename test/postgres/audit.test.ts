import { randomBytes } from 'node:crypto';
import { DataSource } from 'typeorm';
import { createDatabase, hasServer } from '../support/database.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

// The trigger is declared to write nothing, and changes another row of its own table.
const SCHEMA = `
  CREATE TABLE account (id int PRIMARY KEY, n int); INSERT INTO account VALUES (1, 0), (2, 0);
  CREATE TABLE note (id int PRIMARY KEY, reply_to int REFERENCES note DEFERRABLE INITIALLY DEFERRED);
  CREATE FUNCTION skim() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE unfollowable refcursor;
    BEGIN OPEN unfollowable FOR SELECT 1; CLOSE unfollowable; UPDATE account SET n = n + 1 WHERE id = 2; RETURN NEW; END $$;
  CREATE TRIGGER skim AFTER UPDATE ON account FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION skim()`;

const pay = (db) => db.query('UPDATE account SET n = 10 WHERE id = 1');

(hasServer ? describe : describe.skip)('with track_counts off', () => {
  const role = `app_${randomBytes(6).toString('hex')}`;
  let database, admin: DataSource, lab: Lab;
  const balances = async () => (await admin.query('SELECT n FROM account ORDER BY id')).map(({ n }) => n);

  async function start(attributes: string, counts: string) {
    await admin.query(`ALTER ROLE ${role} ${attributes}; ALTER ROLE ${role} SET track_counts = ${counts}`);
    const url = Object.assign(new URL(database.options.url), { username: role, password: role }).href;
    lab = await startScriptedApp({ database, orm: { url }, options: { triggers: { skim: {} } } });
  }

  beforeEach(async () => {
    database = await createDatabase();
    admin = await new DataSource(database.options).initialize();
    await admin.query(`CREATE ROLE ${role} LOGIN PASSWORD '${role}'; ${SCHEMA};
      GRANT CREATE ON DATABASE ${new URL(database.options.url).pathname.slice(1)} TO ${role};
      GRANT ALL ON ALL TABLES IN SCHEMA public TO ${role}`);
  });
  afterEach(async () => {
    await lab.close();
    await admin.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`);
    await admin.destroy();
    await database.close();
  });

  it("a superuser's execution still notices a write that the plan does not have", async () => {
    await start('SUPERUSER', 'off');
    const { body } = await lab.execute(await lab.preview(pay));
    expect([body.code, await balances()]).toEqual(['plan_diverged', [0, 0]]);
  });

  it('any other role gets a blocked plan where a trigger could write, and a ready one elsewhere', async () => {
    await start('NOSUPERUSER', 'off');
    expect(blockers(await lab.preview(pay))).toEqual(['audit_unavailable']);
    await lab.run((db) => db.query('INSERT INTO note VALUES (1, 1)'));
  });

  it('a plan made before the counters were turned off commits nothing', async () => {
    await start('NOSUPERUSER', 'on');
    const plan = await lab.preview(pay);
    await lab.close();
    await start('NOSUPERUSER', 'off');
    lab.use(pay);
    const { body } = await lab.execute(plan);
    expect([body.code, await balances()]).toEqual(['plan_diverged', [0, 0]]);
    expect(body.repair).toContain('track_counts');
  });
});
