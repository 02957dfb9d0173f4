import { Controller, Post, UseGuards } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Plannable } from 'nestjs-plannable';
import { NameGuard, startApp } from '../support/app.js';
import { outline } from '../support/scripted-app.js';
import { Note, stored } from './note-entity.js';

@Controller()
class NotesController {
  constructor(@InjectRepository(Note, 'notes') private readonly notes) {}

  @Post('notes')
  @UseGuards(NameGuard)
  @Plannable()
  async create() {
    await this.notes.insert({ id: 'a' });
    await Note.create({ id: 'b' }).save();
    await (await Note.create({ id: 'c' }).save()).remove();
  }
}

it('plans the writes of a named data source, through a repository and BaseEntity', async () => {
  const { http, dataSource, close } = await startApp({
    entities: [Note],
    controllers: [NotesController],
    orm: { name: 'notes' },
    options: { dataSource: 'notes' },
  });
  try {
    const { body: plan } = await http.post('/notes/plan').expect(200);
    expect([outline(plan), await stored(dataSource)]).toEqual([['insert note x2'], '']);
    await http.post(plan.links.execute).expect(200);
    expect(await stored(dataSource)).toBe('ab');
  } finally {
    await close();
  }
});
