import { types } from 'node:util';
import { HttpException, Injectable } from '@nestjs/common';
import { getMetadataArgsStorage } from 'typeorm';
import { Blocker, type Assumption, type IssueInput } from '../../plan/issue.js';
import { toJson } from '../../plan/json.js';
import { SharedClass } from '../../plan/shared-class.js';
import { currentContext, currentScope } from '../../scope/context.js';

export interface BlockInput extends IssueInput {
  /** The HTTP status when the request is not a preview. Default 409. */
  readonly status?: number;
}

/** Lets a handler add blockers, warnings and other facts to its plan. Every method is safe to call in every mode. */
@Injectable()
@SharedClass('PlanContext')
export class PlanContext {
  get mode(): 'preview' | 'execute' | 'direct' {
    return currentScope()?.mode ?? 'direct';
  }

  /** Inside an effect that the outbox is delivering, a key that is the same on every retry. */
  get idempotencyKey(): string | undefined {
    return currentContext()?.idempotencyKey;
  }

  /** A preview records the blocker and goes on, to find the others too. Any other run throws it. */
  block({ status = 409, ...blocker }: BlockInput): void {
    const scope = currentScope();
    if (scope?.mode !== 'preview') throw new HttpException({ statusCode: status, ...blocker }, status);
    if (scope.hasWritten) scope.blocksAfterWriting.push(status);
    scope.findings.add('error', blocker);
  }

  warn(warning: IssueInput): void {
    currentScope()?.findings.add('warning', warning);
  }

  note(note: IssueInput): void {
    currentScope()?.findings.add('info', note);
  }

  assume({ dependency, message, required }: Omit<Assumption, 'required'> & Partial<Assumption>): void {
    currentScope()?.findings.assume(dependency, message, required);
  }

  /** Lists a consequence that is no row and no call. The detail is shown as it is, and compared at execute. */
  derive(type: string, detail: unknown, { cause }: Readonly<{ cause?: string }> = {}): void {
    const scope = currentScope();
    scope?.refusing(() => scope.effects.derive(type, toJson(detail), cause ?? null));
  }

  /** Computes a value in the preview and reuses it in the execution, as plain data. `produce` may be async. */
  stable<T>(key: string, produce: () => T): T {
    const scope = currentScope();
    if (!scope) return produce();
    const value = scope.refusing(() => scope.call.stable.get(key, produce));
    if (!types.isPromise(value)) return value as T;
    return value.catch((error: unknown) => {
      throw error instanceof Blocker ? scope.findings.refuse(error) : error;
    }) as T;
  }

  /**
   * Blocks with `version_conflict` unless the entity's version column holds this revision, which may be written
   * as in `If-Match`. No revision means no condition.
   */
  expectRevision(entity: object, revision: string | number | bigint | null | undefined): void {
    if (revision === undefined || revision === null || revision === '*') return;
    const actual = String(entityVersionOf(entity));
    const accepted = String(revision)
      .split(',')
      .map((tag) => tag.trim().replace(/^(?:W\/)?"(.*)"$/, '$1'));
    if (accepted.includes(actual)) return;
    this.block({
      code: 'version_conflict',
      message: `${entity.constructor.name} is at revision ${actual}, not ${accepted.join(' or ')}.`,
      repair: 'Read it again, and decide on the request anew.',
    });
  }
}

function entityVersionOf(entity: object): number | string {
  const column = getMetadataArgsStorage().columns.find(
    ({ mode, target }) => mode === 'version' && typeof target === 'function' && entity instanceof target,
  );
  const version = (entity as Record<string, number | string | undefined>)[column?.propertyName ?? 'version'];
  if (version !== undefined) return version;
  throw new TypeError(
    `expectRevision needs the version of ${entity.constructor.name}. Give it a @VersionColumn(), and select that.`,
  );
}
