import type { MigrationInterface, QueryRunner } from 'typeorm';

export class CreateWorkspace1700000000000 implements MigrationInterface {
  async up(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query(`
      CREATE TYPE app_user_role_enum AS ENUM ('admin', 'member', 'approver');
      CREATE TYPE app_user_employment_enum AS ENUM ('employee', 'contractor');
      CREATE TYPE app_user_status_enum AS ENUM ('active', 'suspended');
      CREATE TYPE project_membership_role_enum AS ENUM ('viewer', 'editor', 'maintainer');

      CREATE TABLE team (
        id               serial PRIMARY KEY,
        name             text NOT NULL,
        project_quota_gb integer NOT NULL
      );

      CREATE TABLE subscription (
        id                   serial PRIMARY KEY,
        team_id              integer NOT NULL UNIQUE REFERENCES team,
        seat_limit           integer NOT NULL,
        seats_used           integer NOT NULL,
        max_project_quota_gb integer NOT NULL,
        CONSTRAINT subscription_seats_check CHECK (seats_used BETWEEN 0 AND seat_limit)
      );

      CREATE TABLE app_user (
        id         serial PRIMARY KEY,
        team_id    integer NOT NULL REFERENCES team,
        email      text NOT NULL UNIQUE,
        name       text NOT NULL,
        role       app_user_role_enum NOT NULL DEFAULT 'member',
        employment app_user_employment_enum NOT NULL DEFAULT 'employee',
        status     app_user_status_enum NOT NULL DEFAULT 'active',
        token_hash text UNIQUE
      );

      CREATE TABLE project (
        id             serial PRIMARY KEY,
        team_id        integer NOT NULL REFERENCES team,
        name           text NOT NULL,
        retention_days integer NOT NULL DEFAULT 30,
        member_count   integer NOT NULL DEFAULT 0,
        revision       integer NOT NULL
      );

      CREATE TABLE project_membership (
        id         serial PRIMARY KEY,
        project_id integer NOT NULL REFERENCES project ON DELETE CASCADE,
        user_id    integer NOT NULL REFERENCES app_user ON DELETE CASCADE,
        role       project_membership_role_enum NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(),
        UNIQUE (project_id, user_id)
      );

      CREATE TABLE stored_object (
        id          serial PRIMARY KEY,
        project_id  integer NOT NULL REFERENCES project ON DELETE CASCADE,
        path        text NOT NULL,
        size_bytes  bigint NOT NULL,
        legal_hold  boolean NOT NULL DEFAULT false,
        uploaded_at timestamptz NOT NULL,
        expires_at  timestamptz NOT NULL,
        UNIQUE (project_id, path)
      );

      CREATE TABLE "group" (
        id        serial PRIMARY KEY,
        team_id   integer NOT NULL REFERENCES team,
        parent_id integer REFERENCES "group",
        name      text NOT NULL
      );

      CREATE TABLE membership (
        id       serial PRIMARY KEY,
        group_id integer NOT NULL REFERENCES "group" ON DELETE CASCADE,
        user_id  integer NOT NULL REFERENCES app_user ON DELETE CASCADE,
        UNIQUE (group_id, user_id)
      );

      CREATE TABLE on_call (
        id            serial PRIMARY KEY,
        membership_id integer NOT NULL REFERENCES membership ON DELETE CASCADE,
        rota          text NOT NULL,
        UNIQUE (membership_id, rota)
      );

      CREATE TABLE audit_event (
        id         serial PRIMARY KEY,
        actor_id   integer NOT NULL REFERENCES app_user,
        action     text NOT NULL,
        detail     jsonb NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
      );
    `);
  }

  async down(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query(`
      DROP TABLE audit_event, on_call, membership, "group", stored_object, project_membership, project,
                 app_user, subscription, team;
      DROP TYPE project_membership_role_enum, app_user_status_enum, app_user_employment_enum, app_user_role_enum;
    `);
  }
}
