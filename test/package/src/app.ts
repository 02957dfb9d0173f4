import { Controller, Delete, Injectable, Module, Param, ParseIntPipe } from '@nestjs/common';
import type { DynamicModule } from '@nestjs/common';
import { InjectRepository, TypeOrmModule } from '@nestjs/typeorm';
import { Exclude } from 'class-transformer';
import { Effect, Plannable, PlannableModule } from 'nestjs-plannable';
import { Column, DataSource, Entity, ManyToOne, PrimaryGeneratedColumn, Repository } from 'typeorm';
import type { DataSourceOptions } from 'typeorm';

@Entity()
export class Team {
  @PrimaryGeneratedColumn() id!: number;
  @Column() name!: string;
}

@Entity()
export class Member {
  @PrimaryGeneratedColumn() id!: number;
  @Column() email!: string;
  @Column() @Exclude() remark!: string;
  @ManyToOne(() => Team, { onDelete: 'CASCADE' }) team!: Team;
}

@Entity()
export class Closure {
  @PrimaryGeneratedColumn() id!: number;
  @Column() teamName!: string;
}

@Injectable()
export class Mailer {
  readonly sent: string[] = [];

  @Effect({ type: 'farewell_sent', describe: (to: string) => ({ to }) })
  async sendFarewell(to: string): Promise<void> {
    this.sent.push(to);
  }
}

@Controller('teams')
class TeamsController {
  constructor(
    @InjectRepository(Member) private readonly members: Repository<Member>,
    private readonly dataSource: DataSource,
    private readonly mailer: Mailer,
  ) {}

  @Delete(':id')
  @Plannable({ operation: 'close_team', show: [Team, Member, Closure] })
  async close(@Param('id', ParseIntPipe) id: number): Promise<{ notified: number }> {
    const members = await this.members.find({ where: { team: { id } }, order: { id: 'ASC' } });
    await this.dataSource.transaction(async (manager) => {
      const team = await manager.findOneByOrFail(Team, { id });
      await manager.save(Closure, { teamName: team.name });
      await manager.remove(team);
    });
    for (const { email } of members) await this.mailer.sendFarewell(email);
    return { notified: members.length };
  }
}

@Module({ controllers: [TeamsController], providers: [Mailer] })
export class AppModule {
  static on(database: DataSourceOptions): DynamicModule {
    const entities = [Team, Member, Closure];
    return {
      module: AppModule,
      imports: [
        TypeOrmModule.forRoot({ ...database, entities, synchronize: true, retryAttempts: 0 }),
        TypeOrmModule.forFeature(entities),
        PlannableModule.forRoot({
          secret: 'a test secret that is long enough to pass',
          caller: ({ headers }) => headers.authorization,
        }),
      ],
    };
  }
}
