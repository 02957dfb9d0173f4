import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';

@Entity()
export class Team {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column('text')
  name!: string;

  /** A project that stores this much accepts no more uploads. */
  @Column()
  projectQuotaGb!: number;
}
