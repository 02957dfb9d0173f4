import { ApiProperty } from '@nestjs/swagger';
import { IsInt, Matches, Max, Min } from 'class-validator';
import { MAX_ID } from '../parse-id.pipe.js';

const ROTA = /^[a-z][a-z0-9-]{0,39}$/;

export class PutOnCallDto {
  @ApiProperty({ type: 'integer', minimum: 1, maximum: MAX_ID })
  @IsInt()
  @Min(1)
  @Max(MAX_ID)
  userId!: number;

  @ApiProperty({ pattern: ROTA.source, example: 'api' })
  @Matches(ROTA)
  rota!: string;
}
