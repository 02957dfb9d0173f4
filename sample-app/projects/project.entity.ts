import {
  Column,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
  VersionColumn,
} from 'typeorm';
import { Team } from '../teams/team.entity.js';

@Entity()
export class Project {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  teamId!: number;

  @ManyToOne(() => Team)
  @JoinColumn()
  team?: Relation<Team>;

  @Column('text')
  name!: string;

  @Column({ default: 30 })
  retentionDays!: number;

  @Column({ default: 0 })
  memberCount!: number;

  /** Goes up with each change to the project's settings or members. */
  @VersionColumn()
  revision!: number;
}
