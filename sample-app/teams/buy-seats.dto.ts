import { IsInt, Max, Min } from 'class-validator';

export class BuySeatsDto {
  @IsInt()
  @Min(1)
  @Max(100)
  seats!: number;
}
