import { BaseEntity, Entity, PrimaryColumn, type DataSource } from 'typeorm';

@Entity()
export class Note extends BaseEntity {
  @PrimaryColumn() id: string;
}

export async function stored(dataSource: DataSource): Promise<string> {
  return (await dataSource.manager.find(Note, { order: { id: 'ASC' } })).map(({ id }) => id).join('');
}
