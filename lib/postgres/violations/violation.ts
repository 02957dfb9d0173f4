import type { DatabaseError } from 'pg';
import type { IssueInput } from '../../plan/issue.js';
import type { Connection } from '../wire/connection.js';
import { raisedMessages } from '../wire/errors.js';
import { brokenReferences, describeReference, type RowNaming } from './broken-reference.js';
import type { ColumnValues } from './column-values.js';
import { findFaultyColumns } from './faulty-columns.js';

/** An issue's code, and its repair for the value or key at fault. */
type Condition = Readonly<{ code: string; repair: (subject: string) => string }>;

const FOREIGN_KEY: Condition = {
  code: 'foreign_key_violation',
  repair: () => 'Refer to a row that exists, or remove the references to a row before the row itself.',
};
const DATE: Condition = {
  code: 'data_exception',
  repair: (subject) =>
    `Send a date or time that exists for ${subject}, in ISO 8601, such as 2030-01-31T09:00:00Z.`,
};
const OTHER: Condition = {
  code: 'data_exception',
  repair: (subject) => `Correct ${subject}: the database can neither store it nor compute with it.`,
};

const CONDITIONS: Readonly<Record<string, Condition>> = {
  '21000': {
    code: 'cardinality_violation',
    repair: () => 'Send each key only once, and make sure that a subquery for one value finds one row.',
  },
  '22001': { code: 'string_data_right_truncation', repair: (subject) => `Shorten the text for ${subject}.` },
  '22003': {
    code: 'numeric_value_out_of_range',
    repair: (subject) => `Keep ${subject} within the range of its type.`,
  },
  '22007': DATE,
  '22008': DATE,
  '22009': DATE,
  '22012': { code: 'data_exception', repair: () => 'Send values that do not lead to a division by zero.' },
  '22021': {
    code: 'data_exception',
    repair: (subject) => `Remove NUL characters and invalid bytes from ${subject}.`,
  },
  '22P02': {
    code: 'invalid_text_representation',
    repair: (subject) =>
      `Send a value of the right type for ${subject}. A pipe can check it before the handler runs.`,
  },
  '23001': FOREIGN_KEY,
  '23502': { code: 'not_null_violation', repair: (subject) => `Give ${subject} a value other than null.` },
  '23503': FOREIGN_KEY,
  '23505': {
    code: 'unique_violation',
    repair: (subject) => `Use another value for ${subject}, or update the row that has it.`,
  },
  '23514': {
    code: 'check_violation',
    repair: (subject) => `Send what the constraint allows for ${subject}.`,
  },
  '44000': {
    code: 'check_violation',
    repair: () => 'Send a row that the view would show, as its WITH CHECK OPTION requires.',
  },
  '23P01': {
    code: 'exclusion_violation',
    repair: (subject) => `Choose ${subject} so that it overlaps no other row's.`,
  },
};

/** The database's refusal of a statement's data: a broken constraint, or a value that does not fit. */
export class Violation {
  constructor(
    private readonly error: DatabaseError,
    private readonly values: () => readonly ColumnValues[],
  ) {}

  /** What the error itself says, without quoting any value. */
  get issue(): IssueInput {
    return this.#issueAbout(undefined);
  }

  /** The same, with the rows or the columns at fault where they can be found. It may query the connection. */
  async explain(connection: Connection, naming: RowNaming): Promise<IssueInput> {
    const reference = brokenReferences.get(this.error);
    if (reference) {
      const [{ code, message }, rows] = [this.issue, describeReference(reference, naming)];
      return { code, message: `${message} ${rows.message}`, repair: rows.repair };
    }
    const { columns, certain } = await findFaultyColumns(connection, this.error, this.values());
    if (columns.length === 0) return this.issue;
    const names = columns.map(({ table, column }) => `${table.name}.${column.name} (${column.type})`);
    const subject = names.join(certain ? ' and ' : ' or ');
    const { message, ...issue } = this.#issueAbout(subject);
    const fault = certain ? `The value for ${subject} does not fit.` : `It may be the result for ${subject}.`;
    return { ...issue, message: `${message} ${fault}` };
  }

  #issueAbout(subject: string | undefined): IssueInput {
    const { code: state, table, column, constraint, detail, message } = this.error;
    if (raisedMessages.has(this.error) || !/^(2[123]|44)/.test(state!)) return raised(this.error);
    const { code, repair } = CONDITIONS[state!] ?? OTHER;
    // TypeORM's constraint names are hashes, so the key's columns are named too. Neither pattern captures a value.
    const [, key] = /^Key \((.*?)\)=\(/.exec(detail ?? '') ?? [];
    const [, type] = /^invalid input (?:value for enum|syntax for type) ([\w .]+):/.exec(message) ?? [];
    const place = [
      constraint,
      table && `on ${table}${column ? `.${column}` : ''}`,
      key && `for the key ${key}`,
      type && `for the type ${type}`,
    ]
      .filter(Boolean)
      .join(' ');
    const named = table ? (column ? `${table}.${column}` : key ? `${key} in ${table}` : table) : 'that field';
    return {
      code,
      message: `The database refuses this request: ${code.replaceAll('_', ' ')}${place && ` (${place})`}.`,
      repair: repair(subject ?? named),
    };
  }
}

/** The message is given as the function has it, since the values that go into it may be hidden ones. */
function raised(error: DatabaseError): IssueInput {
  const message = raisedMessages.get(error);
  return {
    code: 'raised_exception',
    message: `A trigger or a function in the database refuses this request (${error.code})${message ? `: ${message}` : '.'}`,
    repair: "Change the request so that it meets the database's rule.",
  };
}
