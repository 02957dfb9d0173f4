import { Column, Entity, JoinColumn, ManyToOne, PrimaryGeneratedColumn, type Relation } from 'typeorm';
import { Team } from '../teams/team.entity.js';

/** The members of a nested group have the access of every group above it. */
@Entity()
export class Group {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  teamId!: number;

  @ManyToOne(() => Team)
  @JoinColumn()
  team?: Relation<Team>;

  @Column('integer', { nullable: true })
  parentId!: number | null;

  @ManyToOne(() => Group)
  @JoinColumn()
  parent?: Relation<Group> | null;

  @Column('text')
  name!: string;
}
