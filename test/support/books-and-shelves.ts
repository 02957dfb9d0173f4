import { Inject, Injectable } from '@nestjs/common';
import { Effect, PlanContext } from 'nestjs-plannable';
import { Column, Entity, ManyToOne, PrimaryGeneratedColumn, VersionColumn } from 'typeorm';

@Entity()
export class Shelf {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') name: string;
  @VersionColumn({ default: 1 }) version: number;
}

@Entity()
export class Book {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') title: string;
  @Column('int') shelfId: number;
  @ManyToOne(() => Shelf, { onDelete: 'CASCADE' }) shelf: Shelf;
}

export const entities = [Shelf, Book];

export const SEED = `
  INSERT INTO shelf (name) VALUES ('fiction'), ('poetry');
  INSERT INTO book (title, "shelfId") VALUES ('Emma', 1), ('Odes', 2)`;

/** Keeps every attempt at delivery, and whatever `onSend` lets through. */
@Injectable()
export class Mailer {
  attempts: { to: string; key?: string; payload }[] = [];
  sent: string[] = [];
  onSend = (_to: string): unknown => undefined;

  constructor(@Inject(PlanContext) private readonly plan: PlanContext) {}

  @Effect({ type: 'mail', describe: (to: string) => ({ to }) })
  async send(to: string, payload?): Promise<void> {
    this.attempts.push({ to, key: this.plan.idempotencyKey, payload });
    await this.onSend(to);
    this.sent.push(to);
  }

  reset() {
    Object.assign(this, { attempts: [], sent: [], onSend: () => undefined });
  }
}

export { until } from './until.js';
