import { IsInt, Max, Min } from 'class-validator';

export class ChangeQuotaDto {
  @IsInt()
  @Min(1)
  @Max(1_000_000)
  projectQuotaGb!: number;
}
