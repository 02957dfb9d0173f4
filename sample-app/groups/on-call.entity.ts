import {
  Column,
  Entity,
  JoinColumn,
  ManyToOne,
  PrimaryGeneratedColumn,
  type Relation,
  Unique,
} from 'typeorm';
import { Membership } from './membership.entity.js';

/** A member's entitlement to be paged for a rota. The database deletes it with the membership. */
@Entity()
@Unique(['membershipId', 'rota'])
export class OnCall {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  membershipId!: number;

  @ManyToOne(() => Membership, { onDelete: 'CASCADE' })
  @JoinColumn()
  membership?: Relation<Membership>;

  @Column('text')
  rota!: string;
}
