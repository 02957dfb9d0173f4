import { IsIn } from 'class-validator';
import { type Employment, EMPLOYMENTS } from '../users/user.entity.js';

export class MemberFilterDto {
  @IsIn(EMPLOYMENTS)
  employment!: Employment;
}
