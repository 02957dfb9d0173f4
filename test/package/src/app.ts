import {
  Body,
  Controller,
  Delete,
  Inject,
  Injectable,
  Module,
  NotFoundException,
  Param,
  ParseIntPipe,
  Post,
  ValidationPipe,
} from '@nestjs/common';
import type { DynamicModule } from '@nestjs/common';
import { ClientProxy, ClientsModule, Transport } from '@nestjs/microservices';
import { InjectRepository, TypeOrmModule } from '@nestjs/typeorm';
import { Exclude } from 'class-transformer';
import { MinLength } from 'class-validator';
import { Effect, Plannable, PlannableModule } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import { Column, DataSource, Entity, ManyToOne, PrimaryGeneratedColumn, Repository } from 'typeorm';
import type { DataSourceOptions } from 'typeorm';
import { imports } from './platform.js';
import { ROUTES } from './routes.js';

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

export class NewTeam {
  @MinLength(3) name!: string;
}

@Injectable()
export class Mailer {
  readonly #sent: string[] = [];

  sent(): readonly string[] {
    return this.#sent;
  }

  @Effect({ type: 'farewell_sent', describe: (to: string) => ({ to }) })
  async sendFarewell(to: string): Promise<void> {
    this.#sent.push(to);
  }
}

@Controller('teams')
class TeamsController {
  constructor(
    @InjectRepository(Member) private readonly members: Repository<Member>,
    private readonly dataSource: DataSource,
    private readonly mailer: Mailer,
    @Inject('BUS') private readonly bus: ClientProxy,
  ) {}

  @Post()
  @Plannable({ operation: 'add_team', show: [Team] })
  async add(@Body(new ValidationPipe()) { name }: NewTeam): Promise<void> {
    await this.dataSource.manager.save(Team, { name });
    this.bus.emit('team_added', { name });
  }

  @Delete(':id')
  @Plannable({ operation: 'close_team', show: [Team, Member, Closure] })
  async close(@Param('id', ParseIntPipe) id: number): Promise<{ notified: number }> {
    const members = await this.members.find({ where: { team: { id } }, order: { id: 'ASC' } });
    await this.dataSource.transaction(async (manager) => {
      const team = await manager.findOneBy(Team, { id });
      if (!team) throw new NotFoundException();
      await manager.save(Closure, { teamName: team.name });
      await manager.remove(team);
    });
    for (const { email } of members) await this.mailer.sendFarewell(email);
    return { notified: members.length };
  }
}

@Controller('routes')
class RoutesController {
  constructor(private readonly dataSource: DataSource) {}

  @Post(Object.keys(ROUTES))
  @Plannable({ operation: 'note_closure' })
  async note(): Promise<void> {
    await this.dataSource.manager.save(Closure, { teamName: 'Routers' });
  }
}

@Module({ controllers: [TeamsController, RoutesController], providers: [Mailer] })
export class AppModule {
  static on(database: DataSourceOptions): DynamicModule {
    const entities = [Team, Member, Closure];
    return {
      module: AppModule,
      imports: [
        ...imports,
        // Only previews emit, so it never connects.
        ClientsModule.register([
          { name: 'BUS', transport: Transport.TCP, options: { host: '127.0.0.1', port: 0 } },
        ]),
        PlannableMcpModule.forRoot(),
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
