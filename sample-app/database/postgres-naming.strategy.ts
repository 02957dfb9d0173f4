import { DefaultNamingStrategy, type Table } from 'typeorm';

function snakeCase(name: string): string {
  return name.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}

/** Snake-case columns, and constraints named as PostgreSQL names them, so that migrations can be plain SQL. */
export class PostgresNamingStrategy extends DefaultNamingStrategy {
  override columnName(property: string, customName: string, prefixes: string[]): string {
    return snakeCase(super.columnName(property, customName, prefixes));
  }

  override joinColumnName(relation: string, referencedColumn: string): string {
    return snakeCase(super.joinColumnName(relation, referencedColumn));
  }

  override primaryKeyName(table: Table | string): string {
    return `${this.getTableName(table)}_pkey`;
  }

  override foreignKeyName(table: Table | string, columns: string[]): string {
    return `${this.getTableName(table)}_${columns.join('_')}_fkey`;
  }

  override uniqueConstraintName(table: Table | string, columns: string[]): string {
    return `${this.getTableName(table)}_${columns.join('_')}_key`;
  }

  override relationConstraintName(table: Table | string, columns: string[]): string {
    return this.uniqueConstraintName(table, columns);
  }
}
