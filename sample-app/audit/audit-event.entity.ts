import {
  Column,
  CreateDateColumn,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
} from 'typeorm';
import { User } from '../users/user.entity.js';

/** A change to who has access to what. */
@Entity()
export class AuditEvent {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  actorId!: number;

  @ManyToOne(() => User)
  @JoinColumn()
  actor?: Relation<User>;

  @Column('text')
  action!: string;

  @Column('jsonb')
  detail!: Record<string, string | number>;

  @CreateDateColumn({ type: 'timestamptz' })
  createdAt!: Date;
}
