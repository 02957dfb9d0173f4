import type { DataSource, EntityMetadata, EntityTarget, ObjectLiteral } from 'typeorm';
import { namesCredential, namesPasswordHash } from '../../plan/column-names.js';
import { entryOf } from '../../plan/multimap.js';
import type { ColumnShape, ColumnView, NamedTable, TableShape, TableView, ViewOf } from '../../plan/table.js';
import { findExclusions, type IsExcluded } from '../class-transformer/exclusions.js';

type ColumnMetadata = EntityMetadata['columns'][number];

/** An entity, or the name of a table that has none. With `columns`, exactly those. */
export type Shown =
  EntityTarget<ObjectLiteral> | Readonly<{ entity: EntityTarget<ObjectLiteral>; columns: readonly string[] }>;

export interface Visibility {
  /** The tables whose values a plan may show. Of any other it gives only names, counts and generated keys. */
  readonly show?: readonly Shown[];
  /** `'Entity.property'`: differs from run to run by design, so it is unknown in the plan. */
  readonly volatile?: readonly string[];
  /** `'Entity.property'`: its changing does not make a plan stale. */
  readonly ignoreReads?: readonly string[];
}

/** Whatever any of these lists. */
export function joinVisibility(parts: readonly Visibility[]): Required<Visibility> {
  return {
    show: parts.flatMap(({ show = [] }) => show),
    volatile: parts.flatMap(({ volatile = [] }) => volatile),
    ignoreReads: parts.flatMap(({ ignoreReads = [] }) => ignoreReads),
  };
}

/** A table, by its entity or else by its name, and some or all of its columns by database name. */
interface ColumnSelection {
  readonly table: EntityMetadata | string;
  readonly columns: readonly string[] | undefined;
}

/** Joins an operation's options and TypeORM's metadata to the tables that the database describes. */
export function tableViews(
  dataSource: DataSource,
  { show = [], volatile = [], ignoreReads = [], anonymous }: Visibility & Readonly<{ anonymous?: boolean }>,
): ViewOf {
  const shown = show.map((item) =>
    typeof item === 'object' && 'entity' in item
      ? select(dataSource, item.entity, item.columns)
      : select(dataSource, item),
  );
  const volatileColumns = volatile.map((path) => selectPath(dataSource, path));
  const ignored = ignoreReads.map((path) => selectPath(dataSource, path));
  // Exclusions matter only where an entity is shown whole. Looking for them now makes a failure stop start-up.
  const isExcluded = shown.some(({ columns }) => !columns) ? findExclusions() : () => false;
  const views = new WeakMap<TableShape, TableView>();

  const build = (table: NamedTable): TableView => {
    const entities = dataSource.entityMetadatas.filter((entity) => isMappedTo(entity, table));
    const about = ({ table: named }: ColumnSelection): boolean =>
      typeof named === 'string' ? named === table.name || named === table.relation : isMappedTo(named, table);
    const listed = shown.filter(about);
    const lists = (selections: readonly ColumnSelection[], name: string): boolean =>
      selections.some((selection) => about(selection) && selection.columns?.includes(name));
    const mappingsOf = (name: string): ColumnMetadata[] =>
      entities.flatMap((entity) => entity.findColumnWithDatabaseName(name) ?? []);
    const isSecret = ({ name, inputs }: ColumnShape): boolean =>
      namesCredential(name) ||
      mappingsOf(name).some((mapping) => isHiddenByEntity(mapping, isExcluded)) ||
      inputs.some((at) => isSecret(table.columns[at]!));

    const columns = table.columns.map((column, at): ColumnView => {
      const { name, kind, array, serial, references, referenced = false, inputs } = column;
      const [mapping] = mappingsOf(name);
      const whole = listed.some((selection) => !selection.columns);
      return {
        name,
        kind,
        array,
        serial,
        references,
        referenced,
        inputs,
        shown: lists(listed, name) || (whole && !isSecret(column)) || (serial && table.key.includes(at)),
        named: lists(listed, name),
        volatile: lists(volatileColumns, name) || (kind === 'text' && namesPasswordHash(name)),
        ignored: lists(ignored, name),
        path: mapping
          ? `${mapping.entityMetadata.name}.${mapping.propertyPath}`
          : `${table.relation}.${name}`,
        role: mapping?.isVersion ? 'version' : mapping?.isDeleteDate ? 'deletedAt' : null,
      };
    });
    const entity = entities.find(({ target }) => typeof target === 'function');
    const unlisted = listed.length > 0 ? null : (entity?.name ?? `'${table.name}'`);
    return { name: table.name, key: table.key, columns, unlisted, ...(anonymous && { anonymous }) };
  };

  return (table) => entryOf(views, table, () => build(table as NamedTable));
}

function isMappedTo({ tableName, schema }: EntityMetadata, table: NamedTable): boolean {
  return tableName === table.relation && (schema ?? table.schema) === table.schema;
}

function isHiddenByEntity(
  { isSelect, propertyName, embeddedMetadata, entityMetadata }: ColumnMetadata,
  isExcluded: IsExcluded,
): boolean {
  const embeddedTypes = embeddedMetadata?.embeddedMetadataTree.map(({ type }) => type) ?? [];
  const owners = [entityMetadata.target, ...embeddedTypes];
  const path = [...(embeddedMetadata?.parentPropertyNames ?? []), propertyName];
  return (
    !isSelect || path.some((property, at) => namesCredential(property) || isExcluded(owners[at], property))
  );
}

function select(
  dataSource: DataSource,
  target: EntityTarget<ObjectLiteral>,
  properties?: readonly string[],
): ColumnSelection {
  if (!dataSource.hasMetadata(target)) {
    if (typeof target === 'string') return { table: target, columns: properties };
    const name = typeof target === 'function' ? target.name : JSON.stringify(target);
    throw new Error(
      `${name} is not an entity of this data source. List an entity, or a table's name as a string.`,
    );
  }
  const entity = dataSource.getMetadata(target);
  const columns = properties?.flatMap((property) => {
    const matches = entity.columns.filter(
      ({ propertyPath, databaseName }) =>
        propertyPath === property || databaseName === property || propertyPath.startsWith(`${property}.`),
    );
    if (matches.length > 0) return matches.map(({ databaseName }) => databaseName);
    throw new Error(
      `${entity.name} has no column "${property}". Use one of: ${entity.columns.map(({ propertyPath }) => propertyPath).join(', ')}.`,
    );
  });
  return { table: entity, columns };
}

function selectPath(dataSource: DataSource, path: string): ColumnSelection {
  const [target, ...property] = path.split('.');
  if (property.length === 0) throw new Error(`"${path}" names no column. Write it as 'Entity.property'.`);
  return select(dataSource, target!, [property.join('.')]);
}
