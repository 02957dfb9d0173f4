import { IsIn, IsInt, IsOptional, Max, Min } from 'class-validator';
import { MAX_ID } from '../parse-id.pipe.js';
import { PROJECT_ROLES, type ProjectRole } from './project-membership.entity.js';

export class GrantRoleDto {
  @IsInt()
  @Min(1)
  @Max(MAX_ID)
  userId!: number;

  @IsIn(PROJECT_ROLES)
  role!: ProjectRole;

  /** The project's revision as the caller last saw it. */
  @IsOptional()
  @IsInt()
  expectedRevision?: number | null;
}
