import { Check, Column, Entity, JoinColumn, OneToOne, PrimaryGeneratedColumn, type Relation } from 'typeorm';
import { Team } from '../teams/team.entity.js';

/** What a team pays for. Each project membership takes one seat. */
@Entity()
@Check('subscription_seats_check', 'seats_used BETWEEN 0 AND seat_limit')
export class Subscription {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  teamId!: number;

  @OneToOne(() => Team)
  @JoinColumn()
  team?: Relation<Team>;

  @Column()
  seatLimit!: number;

  @Column()
  seatsUsed!: number;

  @Column()
  maxProjectQuotaGb!: number;
}
