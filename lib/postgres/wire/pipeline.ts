import type { Connection as Socket, Submittable } from 'pg';
import type { Cell, Row } from '../../plan/table.js';

export type Parameter = string | Buffer | null;

export interface Sql {
  readonly text: string;
  readonly values?: readonly Parameter[];
  /** Type OIDs for the parameters. With them, a parameter that the text no longer uses is no error. */
  readonly types?: readonly number[];
  /** Ask what the statement takes and returns, without running it. */
  readonly describeOnly?: boolean;
  /** The result is ignored, so the server is not asked to describe its columns. */
  readonly unread?: boolean;
  /** Rows past this many bytes are dropped as they arrive, and the result is marked `truncated`. */
  readonly maxBytes?: number;
}

export interface Field {
  readonly name: string;
  readonly tableID: number;
  readonly columnID: number;
  readonly dataTypeID: number;
}

export interface Result {
  readonly command: string;
  readonly rowCount: number | null;
  readonly fields: readonly Field[];
  readonly rows: readonly Row[];
  readonly parameterTypes?: readonly number[];
  readonly truncated?: boolean;
}

/** Sends several statements in one round trip and keeps their rows as text. One failure fails them all. */
export class Pipeline implements Submittable {
  readonly #results: Result[] = [];
  #fields: readonly Field[] = [];
  #rows: Row[] = [];
  #bytes = 0;
  #parameterTypes: readonly number[] = [];
  #detach = (): void => {};

  constructor(
    private readonly statements: readonly Sql[],
    /** pg wraps this property when the client has a `query_timeout`. */
    public callback: (error: Error | null, results?: Result[]) => void,
  ) {}

  submit(socket: Socket): void {
    const onParameters = ({ dataTypeIDs }: { dataTypeIDs: number[] }): void => {
      this.#parameterTypes = dataTypeIDs;
    };
    const onClose = (): void =>
      this.#complete({ command: '', rowCount: null, parameterTypes: this.#parameterTypes });
    socket.on('parameterDescription', onParameters).on('closeComplete', onClose);
    this.#detach = () => void socket.off('parameterDescription', onParameters).off('closeComplete', onClose);

    socket.stream.cork();
    for (const { text, values = [], types = [], describeOnly, unread } of this.statements) {
      socket.parse({ name: '', text, types: types as unknown as string[] }, true);
      if (describeOnly) {
        socket.describe({ type: 'S', name: '' }, true);
        socket.close({ type: 'S', name: '' }, true);
      } else {
        socket.bind({ values: values as Parameter[] }, true);
        if (!unread) socket.describe({ type: 'P', name: '' }, true);
        socket.execute({}, true);
      }
    }
    socket.sync();
    socket.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: Field[] }): void {
    this.#fields = fields;
  }

  handleDataRow({ fields, length }: { fields: Cell[]; length: number }): void {
    this.#bytes += length;
    if (!this.#truncated) this.#rows.push(fields);
  }

  handleCommandComplete({ text }: { text: string }): void {
    const words = text.split(' ');
    const count = Number(words.at(-1));
    this.#complete({
      command: words[0]!,
      rowCount: Number.isNaN(count) ? null : count,
      truncated: this.#truncated,
    });
  }

  handleEmptyQuery(): void {
    this.#complete({ command: '', rowCount: null });
  }

  handleError(error: Error): void {
    this.#detach();
    this.callback(error);
  }

  handleReadyForQuery(): void {
    this.#detach();
    this.callback(null, this.#results);
  }

  get #truncated(): boolean {
    return this.#bytes > (this.statements[this.#results.length]?.maxBytes ?? Infinity);
  }

  #complete(outcome: Omit<Result, 'fields' | 'rows'>): void {
    this.#results.push({ ...outcome, fields: this.#fields, rows: this.#rows });
    this.#fields = [];
    this.#rows = [];
    this.#bytes = 0;
  }
}
