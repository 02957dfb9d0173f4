import { Injectable, NotFoundException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { type EntityManager, Repository } from 'typeorm';
import type { User } from '../users/user.entity.js';
import { Project } from './project.entity.js';

@Injectable()
export class ProjectsService {
  constructor(@InjectRepository(Project) private readonly projects: Repository<Project>) {}

  async get({ teamId }: User, id: number): Promise<Project> {
    return (await this.projects.findOneBy({ id, teamId })) ?? notFound(id);
  }

  /** Holds the project until the transaction ends, so that a check of its revision stays true. */
  async lock(manager: EntityManager, { teamId }: User, id: number): Promise<Project> {
    const project = await manager.findOne(Project, {
      where: { id, teamId },
      lock: { mode: 'pessimistic_write' },
    });
    return project ?? notFound(id);
  }
}

function notFound(id: number): never {
  throw new NotFoundException({ code: 'project_not_found', message: `Your team has no project ${id}.` });
}
