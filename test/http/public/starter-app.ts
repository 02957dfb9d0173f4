import { createHash } from 'node:crypto';
import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  HttpCode,
  Injectable,
  Patch,
  Post,
  Req,
  UnprocessableEntityException,
  ValidationPipe,
  type ValidationError,
} from '@nestjs/common';
import { APP_GUARD, Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import bcrypt from 'bcrypt';
import { Exclude, Transform } from 'class-transformer';
import { IsEmail, MinLength } from 'class-validator';
import { nanoid } from 'nanoid';
import { Effect, Plannable } from 'nestjs-plannable';
import { Column, DataSource, Entity, ManyToOne, PrimaryColumn, UpdateDateColumn } from 'typeorm';
import { SECRET, startApp } from '../../support/app.js';
import { Public, TokenGuard } from './accounts-app.js';

@Entity()
export class Member {
  @PrimaryColumn('text') id: string = nanoid();
  @Column('text', { unique: true }) email!: string;
  @Column('text') @Exclude({ toPlainOnly: true }) password!: string;
  @Column('text', { nullable: true }) phone!: string | null;
  @Column('text', { nullable: true }) hash!: string | null;
  @Column('bool', { default: false }) confirmed!: boolean;
  @UpdateDateColumn() updatedAt!: Date;
}

@Entity()
export class Login {
  @PrimaryColumn('text') id: string = `ses_${nanoid()}`;
  @ManyToOne(() => Member) member!: Member;
  @Column('text') hash!: string;
}

class Credentials {
  @Transform(({ value }) => value?.toLowerCase()) @IsEmail() email!: string;
  @MinLength(6) password!: string;
}

export const inbox: Readonly<{ to: string; language: string; link: string }>[] = [];

@Injectable()
class MailService {
  @Effect()
  async send(to: string, language: string, link: string): Promise<void> {
    inbox.push({ to, language, link });
  }
}

const jwt = new JwtService({ secret: SECRET });
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
const invalid = (errors: object) => new UnprocessableEntityException({ status: 422, errors });

@Controller('auth')
class AuthController {
  constructor(
    private readonly db: DataSource,
    private readonly mail: MailService,
  ) {}

  @Post('register')
  @Public()
  @HttpCode(204)
  @Plannable({ anonymous: true })
  async register(@Body() { email, password }: Credentials, @Req() { language }) {
    const { manager } = this.db;
    if (await manager.existsBy(Member, { email })) throw invalid({ email: 'emailAlreadyExists' });
    const token = nanoid(32);
    const fields = { email, password: await bcrypt.hash(password, 4), hash: sha256(token) };
    await manager.save(manager.create(Member, fields));
    await this.mail.send(email, language, `https://example.com/confirm?hash=${token}`);
  }

  @Post('confirm')
  @Public()
  @HttpCode(204)
  @Plannable({ anonymous: true })
  async confirm(@Body('hash') token: string) {
    const member = await this.db.manager.findOneBy(Member, { hash: sha256(token) });
    if (!member) throw invalid({ hash: 'invalidHash' });
    await this.db.manager.save(Object.assign(member, { confirmed: true, hash: null }));
  }

  @Post('login')
  @Public()
  @Plannable({ anonymous: true })
  async login(@Body() { email, password }: Credentials) {
    const { manager } = this.db;
    const member = await manager.findOneBy(Member, { email });
    if (!member || !(await bcrypt.compare(password, member.password)))
      throw invalid({ password: 'incorrect' });
    const { id } = await manager.save(manager.create(Login, { member, hash: sha256(nanoid()) }));
    return { token: await jwt.signAsync({ sub: member.id, id }, { expiresIn: '15m' }), member };
  }

  @Post('forgot')
  @Public()
  @HttpCode(204)
  @Plannable({ anonymous: true })
  async forgot(@Body('email') email: string, @Req() { language }) {
    const { id } = await this.db.manager.findOneByOrFail(Member, { email });
    const token = await jwt.signAsync({ forgotId: id }, { expiresIn: '30m' });
    await this.mail.send(
      email,
      language,
      `https://example.com/reset?hash=${token}&expires=${Date.now() + 18e5}`,
    );
  }

  @Post('reset')
  @Public()
  @HttpCode(204)
  @Plannable({ anonymous: true })
  async reset(@Body('hash') token: string, @Body('password') password: string) {
    const { forgotId: id } = await jwt.verifyAsync(token);
    await this.db.manager.delete(Login, { member: { id } });
    await this.db.manager.update(Member, id, { password: await bcrypt.hash(password, 4) });
  }

  @Patch('me')
  @Plannable()
  async update(@Req() { user }, @Body('phone') phone: string) {
    const member = await this.db.manager.findOneByOrFail(Member, { id: user.id });
    return this.db.manager.save(Object.assign(member, { phone }));
  }
}

/** An app in the manner of the popular starters, with nothing but the decorators added. */
export function startStarterApp() {
  const exceptionFactory = (errors: ValidationError[]) =>
    invalid(
      Object.fromEntries(errors.map((error) => [error.property, Object.values(error.constraints!).join()])),
    );
  return startApp({
    entities: [Member, Login],
    controllers: [AuthController],
    providers: [MailService, { provide: APP_GUARD, useClass: TokenGuard }],
    options: { guards: [], show: [Member, Login] },
    configure(nest) {
      nest.use((request, _response, next) => {
        request.language = request.headers['x-custom-lang'] ?? 'en';
        next();
      });
      nest.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true, exceptionFactory }));
      nest.useGlobalInterceptors(new ClassSerializerInterceptor(nest.get(Reflector)));
    },
  });
}
