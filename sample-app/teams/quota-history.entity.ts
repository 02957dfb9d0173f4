import {
  Column,
  CreateDateColumn,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
} from 'typeorm';
import { Team } from './team.entity.js';

/** A past change to a team's quota. A trigger writes these, whether the app or anything else makes the change. */
@Entity()
export class QuotaHistory {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  teamId!: number;

  @ManyToOne(() => Team)
  @JoinColumn()
  team?: Relation<Team>;

  @Column()
  fromGb!: number;

  @Column()
  toGb!: number;

  @CreateDateColumn({ type: 'timestamptz' })
  createdAt!: Date;
}
