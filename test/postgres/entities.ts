import {
  BaseEntity,
  BeforeInsert,
  ChildEntity,
  Column,
  CreateDateColumn,
  DeleteDateColumn,
  Entity,
  JoinTable,
  ManyToMany,
  ManyToOne,
  OneToMany,
  PrimaryColumn,
  PrimaryGeneratedColumn,
  TableInheritance,
  Tree,
  TreeChildren,
  TreeParent,
  UpdateDateColumn,
  VersionColumn,
  type Relation,
} from 'typeorm';

export class Address {
  @Column({ default: 'Oslo' }) city: string;
}

@Entity()
export class Tag {
  @PrimaryGeneratedColumn('uuid') id: string;
  @Column({ unique: true }) label: string;
  @Column({ default: 0 }) uses: number;
}

@Entity()
export class Author extends BaseEntity {
  @PrimaryGeneratedColumn() id: number;
  @Column({ length: 20, unique: true }) name: string;
  @Column({ type: 'text', nullable: true }) slug: string;
  @Column(() => Address) address: Address;
  @Column({
    type: 'text',
    default: '',
    transformer: { to: (list) => list?.join('|'), from: (text) => text.split('|') },
  })
  aliases: string[];
  @VersionColumn() version: number;
  @OneToMany(() => Post, (post) => post.author, { cascade: true }) posts: Relation<Post>[];

  @BeforeInsert() makeSlug() {
    this.slug = this.name.toLowerCase();
  }
}

@Entity()
export class Post {
  @PrimaryGeneratedColumn({ type: 'bigint' }) id: string;
  @Column() title: string;
  @Column({ default: 0 }) views: number;
  @ManyToOne(() => Author, (author) => author.posts, {
    onDelete: 'CASCADE',
    nullable: false,
    orphanedRowAction: 'delete',
  })
  author: Relation<Author>;
  @ManyToMany(() => Tag, { cascade: true }) @JoinTable() tags: Tag[];
  @CreateDateColumn({ type: 'timestamptz' }) createdAt: Date;
  @UpdateDateColumn() updatedAt: Date;
  @DeleteDateColumn() deletedAt: Date;
}

@Entity()
export class Upload {
  @PrimaryColumn('uuid') id: string;
  @Column() url: string;
}

@Entity()
@TableInheritance({ column: { type: 'varchar', name: 'kind' } })
export class Media {
  @PrimaryGeneratedColumn('identity') id: number;
}

@ChildEntity()
export class Photo extends Media {
  @Column() width: number;
}

function treeEntity(name: string, kind: 'closure-table' | 'materialized-path' | 'nested-set') {
  @Entity(name)
  @Tree(kind)
  class Node {
    @PrimaryGeneratedColumn() id: number;
    @Column() name: string;
    @TreeParent({ onDelete: 'CASCADE' }) parent: Node;
    @TreeChildren() children: Node[];
  }
  return Object.defineProperty(Node, 'name', { value: name });
}

export const trees = {
  'closure-table': treeEntity('closure_node', 'closure-table'),
  'materialized-path': treeEntity('path_node', 'materialized-path'),
  'nested-set': treeEntity('set_node', 'nested-set'),
};

export const entities = [Tag, Author, Post, Upload, Media, Photo, ...Object.values(trees)];
