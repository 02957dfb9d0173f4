import { IsInt, Matches, Max, Min } from 'class-validator';
import { MAX_ID } from '../parse-id.pipe.js';

export class PutOnCallDto {
  @IsInt()
  @Min(1)
  @Max(MAX_ID)
  userId!: number;

  @Matches(/^[a-z][a-z0-9-]{0,39}$/)
  rota!: string;
}
