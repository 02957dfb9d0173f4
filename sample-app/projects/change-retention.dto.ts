import { IsInt, IsOptional, Max, Min } from 'class-validator';

export class ChangeRetentionDto {
  @IsInt()
  @Min(1)
  @Max(3650)
  days!: number;

  /** The project's revision as the caller last saw it. */
  @IsOptional()
  @IsInt()
  expectedRevision?: number | null;
}
