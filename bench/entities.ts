import { Column, Entity, Index, JoinColumn, ManyToOne, PrimaryGeneratedColumn } from 'typeorm';

@Entity()
export class Account {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text', { unique: true }) name!: string;
  @Column('integer') balance!: number;
}

@Entity()
export class Item {
  @PrimaryGeneratedColumn() id!: number;
  @Index() @Column('integer') batch!: number;
  @Column('text') label!: string;
  @Column('integer') quantity!: number;
}

@Entity()
export class Folder {
  @PrimaryGeneratedColumn() id!: number;
  @Index() @Column('integer') batch!: number;
  @Column('text') name!: string;
}

@Entity()
export class Document {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') title!: string;

  @Index()
  @ManyToOne(() => Folder, { nullable: false, onDelete: 'CASCADE' })
  @JoinColumn({ name: 'folder_id' })
  folder!: Folder;
}

@Entity()
export class Comment {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') body!: string;

  @Index()
  @ManyToOne(() => Document, { nullable: false, onDelete: 'CASCADE' })
  @JoinColumn({ name: 'document_id' })
  document!: Document;
}

export const ENTITIES = [Account, Item, Folder, Document, Comment];
