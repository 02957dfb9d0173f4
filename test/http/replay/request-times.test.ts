import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Inject, Post, Req, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard } from '../../support/app.js';
import { carryOut, Note, notesApp, texts } from '../../support/notes-app.js';

const DAY = 86_400_000;

const stampingGuard = {
  async canActivate(context) {
    context.switchToHttp().getRequest().user.seenAt = new Date();
    await sleep(5);
    return true;
  },
};

@Controller()
@UseGuards(NameGuard, stampingGuard)
class Invitations {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Post('in-body')
  @Plannable()
  inBody(@Body() body) {
    body.text = new Date(Date.now() + DAY).toISOString();
    return this.db.manager.save(Note, body);
  }

  @Post('on-user')
  @Plannable()
  onUser(@Req() { user }) {
    return this.db.manager.save(Note, { text: user.seenAt.toISOString() });
  }
}

const app = notesApp({ controllers: [Invitations] });

it.each([
  ['the handler puts in the body', '/in-body', DAY],
  ['a guard puts on the user', '/on-user', 0],
])('a time that %s came from a clock, and not from the caller', async (_name, path, ahead) => {
  const before = Date.now();
  await carryOut(app, app.http.post(`${path}/plan`).send({}));
  expect(Date.parse((await texts(app))[0])).toBeGreaterThan(before + ahead);
});
