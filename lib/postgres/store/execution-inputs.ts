import type { Capture, SourceRead } from '../../plan/capture.js';
import type { ResolvedIsolation } from '../../plan/isolation.js';
import type { Json } from '../../plan/json.js';
import type { Revision } from '../../plan/plan.js';
import type { Read } from '../reads/read-log.js';

/** What a preview, or a decision, has read. */
export interface RecordedReads {
  readonly reads: readonly (Read & Readonly<{ revisions: readonly Revision[] }>)[];
  readonly sources: readonly SourceRead[];
}

/** The version of what is stored with a new plan. */
export const FORMAT = 2;

/** All that execution needs from the preview, unredacted. It is kept in the `script` column. */
export interface ExecutionInputs extends RecordedReads {
  readonly format: number;
  /** The request to replay, or the arguments to call with. */
  readonly input: Json;
  readonly capture: Capture;
  readonly isolation: ResolvedIsolation;
  readonly decisionId: string | null;
  readonly stable: Readonly<Record<string, Json>>;
  readonly writableTables: readonly number[];
  /** The handler asked for `REPEATABLE READ` or `SERIALIZABLE`. */
  readonly wantsSnapshot: boolean;
}

/** Two fields have other names in storage, and format 1 does not state its format. */
type StoredInputs = Omit<ExecutionInputs, 'format' | 'isolation' | 'writableTables'> &
  Readonly<{ format?: number; terms: ResolvedIsolation; footprint: readonly number[] }>;

export function toStoredInputs({ isolation, writableTables, ...rest }: ExecutionInputs): StoredInputs {
  return { ...rest, terms: isolation, footprint: writableTables };
}

export function fromStoredInputs(stored: unknown): ExecutionInputs | undefined {
  if (stored === undefined) return undefined;
  const { format = 1, terms, footprint, ...rest } = stored as StoredInputs;
  return { ...rest, format, isolation: terms, writableTables: footprint };
}
