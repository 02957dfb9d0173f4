import { ApiProperty } from '@nestjs/swagger';
import { IsIn } from 'class-validator';
import { type Employment, EMPLOYMENTS } from '../users/user.entity.js';

export class MemberFilterDto {
  @ApiProperty({ enum: EMPLOYMENTS })
  @IsIn(EMPLOYMENTS)
  employment!: Employment;
}
