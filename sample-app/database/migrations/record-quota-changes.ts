import type { MigrationInterface, QueryRunner } from 'typeorm';

export class RecordQuotaChanges1700000001000 implements MigrationInterface {
  async up(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query(`
      CREATE TABLE quota_history (
        id         serial PRIMARY KEY,
        team_id    integer NOT NULL REFERENCES team,
        from_gb    integer NOT NULL,
        to_gb      integer NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
      );

      CREATE FUNCTION record_quota_change() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN
        INSERT INTO quota_history (team_id, from_gb, to_gb)
        VALUES (NEW.id, OLD.project_quota_gb, NEW.project_quota_gb);
        RETURN NULL;
      END $$;

      CREATE TRIGGER record_quota_change AFTER UPDATE OF project_quota_gb ON team
      FOR EACH ROW WHEN (OLD.project_quota_gb <> NEW.project_quota_gb)
      EXECUTE FUNCTION record_quota_change();
    `);
  }

  async down(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query('DROP FUNCTION record_quota_change CASCADE; DROP TABLE quota_history');
  }
}
