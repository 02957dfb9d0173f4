import { Column, Entity, JoinColumn, ManyToOne, PrimaryGeneratedColumn, type Relation } from 'typeorm';
import { Team } from '../teams/team.entity.js';

const USER_ROLES = ['admin', 'member', 'approver'] as const;
export const EMPLOYMENTS = ['employee', 'contractor'] as const;
const USER_STATUSES = ['active', 'suspended'] as const;

export type UserRole = (typeof USER_ROLES)[number];
export type Employment = (typeof EMPLOYMENTS)[number];
type UserStatus = (typeof USER_STATUSES)[number];

@Entity('app_user')
export class User {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  teamId!: number;

  @ManyToOne(() => Team)
  @JoinColumn()
  team?: Relation<Team>;

  @Column('text', { unique: true })
  email!: string;

  @Column('text')
  name!: string;

  @Column('enum', { enum: USER_ROLES, default: 'member' })
  role!: UserRole;

  @Column('enum', { enum: EMPLOYMENTS, default: 'employee' })
  employment!: Employment;

  @Column('enum', { enum: USER_STATUSES, default: 'active' })
  status!: UserStatus;

  @Column('text', { unique: true, nullable: true, select: false })
  tokenHash?: string | null;
}
