import { Controller, Get, HttpCode, Injectable, Module, Post, Query } from '@nestjs/common';
import { Effect, Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { type DiffGroup, dryRun } from './dry-run.js';
import { Account, ENTITIES } from './entities.js';
import { smallHandler, type Workload } from './workloads.js';

/** As many rows of a group as a plan's answer holds. */
const FIRST_ROWS = 20;

@Injectable()
export class WorkService {
  workload: Workload = smallHandler;
  delivered = 0;

  constructor(private readonly dataSource: DataSource) {}

  @Plannable({ operation: 'work_method', show: ENTITIES })
  async run(): Promise<object> {
    await this.dataSource.transaction(this.workload.handle);
    return { done: true };
  }

  @Effect()
  send(fails: boolean): void {
    if (fails) throw new Error('The receiver is down.');
    this.delivered++;
  }
}

@Controller('work')
class WorkController {
  constructor(
    private readonly dataSource: DataSource,
    private readonly work: WorkService,
  ) {}

  @Post()
  @HttpCode(200)
  @Plannable({ operation: 'work', show: ENTITIES })
  run(): Promise<object> {
    return this.work.run();
  }

  @Post('dry-run')
  @HttpCode(200)
  async dryRun(@Query('rows') rows?: string): Promise<DiffGroup[]> {
    const groups = await dryRun(this.dataSource, this.work.workload);
    return rows === 'all'
      ? groups
      : groups.map((group) => ({ ...group, rows: group.rows.slice(0, FIRST_ROWS) }));
  }

  @Get('account')
  account(): Promise<Account> {
    return this.dataSource.manager.findOneByOrFail(Account, { id: 1 });
  }
}

@Module({ controllers: [WorkController], providers: [WorkService] })
export class WorkModule {}
