import {
  Column,
  CreateDateColumn,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
  Unique,
} from 'typeorm';
import { User } from '../users/user.entity.js';
import { Project } from './project.entity.js';

export const PROJECT_ROLES = ['viewer', 'editor', 'maintainer'] as const;

export type ProjectRole = (typeof PROJECT_ROLES)[number];

@Entity()
@Unique(['projectId', 'userId'])
export class ProjectMembership {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  projectId!: number;

  @ManyToOne(() => Project, { onDelete: 'CASCADE' })
  @JoinColumn()
  project?: Relation<Project>;

  @Column()
  userId!: number;

  @ManyToOne(() => User, { onDelete: 'CASCADE' })
  @JoinColumn()
  user?: Relation<User>;

  @Column('enum', { enum: PROJECT_ROLES })
  role!: ProjectRole;

  @CreateDateColumn({ type: 'timestamptz' })
  createdAt!: Date;
}
