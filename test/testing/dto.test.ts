import { Expose, plainToInstance, Transform, Type } from 'class-transformer';
import * as v from 'class-validator';
import fc from 'fast-check';
import { arbitraryFor } from '../../lib/testing/dto/arbitrary-for.js';

type Dto = new () => object;
const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns = 60) => fc.sample(arbitrary, { numRuns, seed: 7 });
const flatten = (errors: v.ValidationError[]): string[] =>
  errors.flatMap((error) =>
    [...Object.keys(error.constraints ?? {}), ...flatten(error.children ?? [])].map(
      (rule) => `${error.property}.${rule}`,
    ),
  );
const broken = (dto: Dto, body: object) =>
  flatten(v.validateSync(plainToInstance(dto, JSON.parse(JSON.stringify(body)) as object)));
const custom = (
  name: string,
  validate: v.ValidatorConstraintInterface['validate'],
  constraints: unknown[] = [],
) => v.ValidateBy({ name, constraints, validator: { validate } });

function dtoWith(...decorators: PropertyDecorator[]) {
  class Sample {
    declare value: unknown;
  }
  for (const decorate of decorators) decorate(Sample.prototype, 'value');
  return Sample;
}

enum Level {
  Low,
  High,
}
class Address {
  @v.Matches(/^\d{5}$/) zip!: string;
}
class Named {
  @v.IsString() @v.Length(2, 8) name!: string;
}
class Order extends Named {
  @v.IsInt() @v.Min(3) @v.Max(900) count!: number;
  @v.IsOptional() @v.IsEmail() email?: string;
  @v.IsBoolean() gift!: boolean;
  @v.ValidateIf((order: Order) => order.gift) @v.IsNotEmpty() note?: string;
  @v.ArrayNotEmpty() @v.ArrayMaxSize(2) @v.ValidateNested({ each: true }) @Type(() => Address) to!: Address[];
}

describe('arbitraryFor', () => {
  const formats =
    `IsAlpha IsAlphanumeric IsLowercase IsUppercase IsNumberString IsDecimal IsCurrency IsBooleanString
    IsHexadecimal IsHexColor IsMongoId IsBase64 IsJWT IsJSON IsSemVer IsPort IsMilitaryTime IsFQDN IsIP IsMACAddress
    IsLatLong IsPhoneNumber IsMobilePhone IsCreditCard IsIBAN IsISO31661Alpha2 IsISO31661Alpha3 IsLocale IsTimeZone
    IsISO4217CurrencyCode IsISO6391 IsMimeType IsUUID IsUrl IsDateString IsISO8601 IsRFC3339 IsStrongPassword
    IsLatitude IsLongitude IsObject IsNotEmptyObject IsDefined IsEmpty IsNegative`.split(/\s+/);
  const cases: Record<string, PropertyDecorator[]> = {
    ...Object.fromEntries(
      formats.map((name) => [name, [(v as unknown as Record<string, () => PropertyDecorator>)[name]!()]]),
    ),
    'a numeric enum': [v.IsEnum(Level)],
    'intersecting choices': [v.IsIn(['a', 'b', 'c']), v.NotEquals('a')],
    'a constant': [v.Equals(true)],
    'a narrow fraction': [v.IsNumber({ maxDecimalPlaces: 2 }), v.IsPositive(), v.Max(0.5)],
    'large multiples': [v.IsDivisibleBy(1000), v.Min(2 ** 40)],
    'a long email': [v.IsEmail(), v.Length(40, 42)],
    'a UUID version': [v.IsUUID('7')],
    'a long slug': [v.Matches(/^[a-z0-9]+(?:-[a-z0-9]+)*$/i), v.Length(30, 40)],
    'a password with lookaheads': [v.Matches(/^(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).{8,}$/), v.MaxLength(20)],
    'a date without a time': [v.IsDateString(), v.MaxLength(10)],
    'a future date': [Type(() => Date), v.IsDate(), v.MinDate(() => new Date())],
    'a trimmed string': [Transform(({ value }) => (value as string).trim()), v.IsString(), v.MinLength(3)],
    'a renamed property': [Expose({ name: 'the_value' }), v.IsInt()],
    'unique items': [v.ArrayUnique(), v.ArrayMinSize(3), v.IsIn([1, 2, 3], { each: true })],
    'a custom rule': [v.IsInt(), custom('isOdd', (value: number) => value % 2 === 1)],
  };

  it.each(Object.entries(cases))('satisfies and narrowly breaks %s', (_name, decorators) => {
    const dto = dtoWith(...decorators);
    expect(sample(arbitraryFor(dto)).flatMap((body) => broken(dto, body))).toEqual([]);
    for (const body of sample(arbitraryFor(dto, { validity: 'nearly' }), 15))
      expect(broken(dto, body)).toHaveLength(1);
  });

  it('gives plain JSON for inherited, optional, conditional and nested properties', () => {
    const bodies = sample(arbitraryFor(Order));
    expect(bodies.flatMap((body) => broken(Order, body))).toEqual([]);
    expect(JSON.parse(JSON.stringify(bodies))).toEqual(bodies);
    expect(new Set(bodies.map((body) => typeof body.email))).toEqual(
      new Set(['string', 'undefined', 'object']),
    );
    expect(bodies.some((body) => !body.gift && !('note' in body))).toBe(true);
  });

  it('breaks each rule that can be broken alone', () => {
    const rules = sample(arbitraryFor(Order, { validity: 'nearly' }), 600).map((body) =>
      broken(Order, body).join(),
    );
    expect([...new Set(rules)]).toEqual(
      expect.arrayContaining(
        `name.isLength count.isInt count.min count.max email.isEmail gift.isBoolean note.isNotEmpty
         to.arrayNotEmpty to.arrayMaxSize to.0.zip.matches`.split(/\s+/),
      ),
    );
  });

  it('mixes both kinds and keeps overrides', () => {
    const bodies = sample(arbitraryFor(Order, { validity: 'mixed', overrides: { count: fc.constant(5) } }));
    expect(new Set(bodies.map((body) => broken(Order, body).length))).toEqual(new Set([0, 1]));
    expect(new Set(bodies.map((body) => body.count))).toEqual(new Set([5]));
  });

  it('shrinks to the smallest valid body', () => {
    const { counterexample } = fc.check(
      fc.property(arbitraryFor(Order), () => false),
      { seed: 7 },
    );
    expect(counterexample).toEqual([
      { name: expect.stringMatching(/^..$/), count: 3, gift: false, to: [{ zip: '00000' }] },
    ]);
  });

  it('gives only text that PostgreSQL can store', () => {
    // oxlint-disable-next-line no-control-regex
    const bodies = sample(arbitraryFor(dtoWith(v.Matches(/^[\x00a]$/))));
    expect(new Set(bodies.map((body) => body.value))).toEqual(new Set(['a']));
  });

  it('ends a DTO that contains itself', () => {
    class Tree {
      @v.IsArray() @v.ValidateNested({ each: true }) @Type(() => Tree) children!: Tree[];
    }
    const bodies = sample(arbitraryFor(Tree));
    expect(bodies.flatMap((body) => broken(Tree, body))).toEqual([]);
    expect(bodies).toContainEqual({ children: [{ children: [] }] });
  });

  it('gives each subtype of a discriminated union', () => {
    const subTypes = [
      { name: 'address', value: Address },
      { name: 'named', value: Named },
    ];
    const dto = dtoWith(
      v.ValidateNested(),
      Type(() => Object, { discriminator: { property: 'kind', subTypes } }),
    );
    const shapes = sample(arbitraryFor(dto)).map((body) => Object.keys(body.value as object).join());
    expect(new Set(shapes)).toEqual(new Set(['zip,kind', 'name,kind']));
  });

  it('satisfies a rule that repeats another property', () => {
    class Confirmed extends Named {
      @custom('match', (value, args) => value === (args!.object as Named).name, ['name']) again!: string;
    }
    for (const body of sample(arbitraryFor(Confirmed))) expect(body.again).toBe(body.name);
  });

  it('stops calling a validator that turns out to be asynchronous', () => {
    let calls = 0;
    sample(
      arbitraryFor(
        dtoWith(
          v.IsInt(),
          custom('isFree', () => Promise.reject(new Error(`call ${++calls}`))),
        ),
      ),
    );
    expect(calls).toBe(1);
  });

  it('names the decorator that it cannot satisfy, and the override to paste', () => {
    const inner = dtoWith(
      v.IsString(),
      custom('isTicket', (value) => value === 'TICKET-1'),
    );
    expect(() => arbitraryFor(inner)).toThrow(/@IsTicket on Sample\.value.*\n {2}overrides: \{ value: fc\./);
    expect(() =>
      arbitraryFor(
        dtoWith(
          v.ValidateNested(),
          Type(() => inner),
        ),
      ),
    ).toThrow('overrides: { value: arbitraryFor(Sample, { overrides: { value: fc.');
    expect(sample(arbitraryFor(inner, { overrides: { value: fc.constant('TICKET-1') } }), 1)).toEqual([
      { value: 'TICKET-1' },
    ]);
  });

  it.each([
    ['contradictory bounds', () => arbitraryFor(dtoWith(v.Min(5), v.Max(1))), 'dto_unsatisfiable'],
    [
      'too few distinct items',
      () => arbitraryFor(dtoWith(v.ArrayUnique(), v.ArrayMinSize(3), v.IsBoolean({ each: true }))),
      'dto_unsatisfiable',
    ],
    [
      'an invalid override',
      () => arbitraryFor(Named, { overrides: { name: fc.constant('') } }),
      'dto_unsatisfiable',
    ],
    [
      'a DTO with nothing to break',
      () => arbitraryFor(dtoWith(v.Allow()), { validity: 'nearly' }),
      'dto_unbreakable',
    ],
    ['a class without rules', () => arbitraryFor(dtoWith()), 'dto_without_rules'],
  ])('refuses %s at once', (_name, build, code) => {
    expect(build).toThrow(expect.objectContaining({ code }));
  });
});
