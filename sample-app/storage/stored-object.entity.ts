import {
  Column,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
  Unique,
} from 'typeorm';
import { Project } from '../projects/project.entity.js';

@Entity()
@Unique(['projectId', 'path'])
export class StoredObject {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  projectId!: number;

  @ManyToOne(() => Project, { onDelete: 'CASCADE' })
  @JoinColumn()
  project?: Relation<Project>;

  @Column('text')
  path!: string;

  @Column('bigint')
  sizeBytes!: string;

  @Column({ default: false })
  legalHold!: boolean;

  @Column('timestamptz')
  uploadedAt!: Date;

  @Column('timestamptz')
  expiresAt!: Date;
}
