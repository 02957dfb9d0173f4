import { BadRequestException, Injectable, type PipeTransform } from '@nestjs/common';

/** The largest value of a PostgreSQL `integer`. */
export const MAX_ID = 2 ** 31 - 1;

/** Unlike `ParseIntPipe`, it refuses numbers that the database would fail on. */
@Injectable()
export class ParseIdPipe implements PipeTransform<unknown, number> {
  transform(value: unknown): number {
    const id = Number(value);
    if (Number.isInteger(id) && id >= 1 && id <= MAX_ID) return id;
    throw new BadRequestException(`The id must be a whole number from 1 to ${MAX_ID}.`);
  }
}
