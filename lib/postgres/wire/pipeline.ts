import pg, { type ClientBase, type Connection as Socket, type Submittable } from 'pg';
import type { MemoryMeter } from '../../plan/capacity.js';
import { nextTurn } from '../../plan/pacing.js';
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
  readonly dataTypeModifier: number;
}

export interface Result {
  readonly command: string;
  readonly rowCount: number | null;
  readonly fields: readonly Field[];
  readonly rows: readonly Row[];
  readonly parameterTypes?: readonly number[];
  readonly truncated?: boolean;
}

/** Roughly what a run keeps in the heap for each row and each cell that it is sent, beside their text. */
const [ROW_BYTES, CELL_BYTES] = [400, 48];

/** After about this many of those bytes, the socket is left unread for a turn of the event loop. */
const BYTES_PER_TURN = 256 * 1024;

type Callback = (error: Error | null, results?: Result[]) => void;

/** With `pipeline: true`, pg takes no other class, since one might keep a portal open. `Pipeline` never does. */
const Query = pg.Query as unknown as new (config: object) => object;

/** Sends several statements in one round trip and keeps their rows as text. One failure fails them all. */
export class Pipeline extends Query implements Submittable {
  /** pg sets it to the second argument of `query()`, which is where tracers look for the end of a query. */
  declare callback: Callback;
  readonly #results: Result[] = [];
  #fields: readonly Field[] = [];
  #rows: Row[] = [];
  #bytes = 0;
  #parameterTypes: readonly number[] = [];
  #detach = (): void => {};
  #stream: Socket['stream'] | undefined;
  #unmetered = 0;
  #pause: Promise<void> | undefined;
  /** Why the rest of the rows are being dropped. */
  #refusal: Error | undefined;

  constructor(
    private readonly statements: readonly Sql[],
    private readonly meter?: MemoryMeter,
  ) {
    super({});
  }

  send(client: ClientBase, callback: Callback): void {
    (client as { query(query: Submittable, callback: Callback): unknown }).query(this, callback);
  }

  submit(socket: Socket): void {
    const onParameters = ({ dataTypeIDs }: { dataTypeIDs: number[] }): void => {
      this.#parameterTypes = dataTypeIDs;
    };
    const onClose = (): void =>
      this.#complete({ command: '', rowCount: null, parameterTypes: this.#parameterTypes });
    socket.on('parameterDescription', onParameters).on('closeComplete', onClose);
    this.#detach = () => void socket.off('parameterDescription', onParameters).off('closeComplete', onClose);

    this.#stream = socket.stream;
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
    if (!this.#truncated && !this.#refusal) this.#rows.push(fields);
    this.#unmetered += length + ROW_BYTES + CELL_BYTES * fields.length;
    if (this.#unmetered >= BYTES_PER_TURN) this.#pause ??= this.#holdBack();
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
    this.#finish(error);
  }

  handleReadyForQuery(): void {
    if (this.#unmetered > 0 && this.meter) this.#pause ??= this.#charge();
    this.#finish(undefined);
  }

  /** Stops reading until the run may have more memory, and other requests have had a turn. */
  async #holdBack(): Promise<void> {
    this.#stream!.pause();
    await this.#charge();
    await nextTurn();
    this.#pause = undefined;
    this.#stream!.resume();
  }

  #charge(): Promise<void> | undefined {
    const bytes = this.#truncated || this.#refusal ? 0 : this.#unmetered;
    this.#unmetered = 0;
    return this.meter?.(bytes)?.catch((refusal: Error) => void (this.#refusal = refusal));
  }

  /** The socket must be flowing again before its client has another user. */
  #finish(error: Error | undefined): void {
    if (this.#pause) return void this.#pause.then(() => this.#report(error));
    this.#report(error);
  }

  #report(error: Error | undefined): void {
    this.#detach();
    const failure = error ?? this.#refusal;
    if (failure) this.callback(failure);
    else this.callback(null, this.#results);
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
