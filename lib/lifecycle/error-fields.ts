import { isRecord, pointerStep } from '../plan/json.js';

/** What is wrong with one field of a request, or with the whole of it if `path` is empty. */
export interface FieldError {
  /** A JSON Pointer. */
  readonly path: string;
  readonly messages: readonly string[];
  readonly code?: string | undefined;
}

// The names under which validators, problem+json, JSON:API and hand-written filters put each part.
const ENVELOPES = ['error', 'message', 'data', 'response', 'extensions'];
const ERROR_LISTS = ['errors', 'issues', 'validationErrors', 'fieldErrors', 'violations'];
/** These hold other things too, so only an entry that names its field counts. */
const MIXED_LISTS = ['message', 'detail', 'details', 'error', 'fields', 'invalid-params', 'invalid_params'];
const PLACES = ['pointer', 'instancePath', 'field', 'property', 'propertyPath', 'path', 'param', 'name'];
const MESSAGES = ['message', 'messages', 'msg', 'detail', 'reason', 'title', 'error', 'errors'];

/** The errors that an app's error body lists, in any of the usual shapes. */
export function fieldErrorsIn(body: unknown): FieldError[] {
  if (Array.isArray(body)) return errorsIn(body, '');
  if (!isRecord(body)) return [];
  const hasPath = ({ path }: FieldError): boolean => path !== '';
  // A filter may put a whole error body under `message`, and a pipe's `exceptionFactory` a map of fields.
  const isMap = isRecord(body.message) && !('message' in body.message || 'statusCode' in body.message);
  const isList = (key: string): boolean => Array.isArray(body[key]) || (key === 'message' && isMap);
  const candidates = [
    ...ERROR_LISTS.map((key) => errorsIn(body[key], '')),
    ...MIXED_LISTS.filter(isList).map((key) => errorsIn(body[key], '').filter(hasPath)),
    ...ENVELOPES.map((key) => (isRecord(body[key]) ? fieldErrorsIn(body[key]) : [])),
  ];
  return candidates.find((errors) => errors.length > 0) ?? [];
}

/** Reads one error, a list of errors, or an object that has errors by field. */
export function errorsIn(value: unknown, path: string): FieldError[] {
  if (typeof value === 'string') return value ? [{ path, messages: [value] }] : [];
  if (Array.isArray(value)) {
    if (path && value.length > 0 && stringsIn(value).length === value.length)
      return [{ path, messages: stringsIn(value) }];
    return value.flatMap((item) => (isRecord(item) ? entryErrors(item, path) : errorsIn(item, path)));
  }
  if (!isRecord(value)) return [];
  // At the top, `message` is more likely a field of the request than the text of a lone error.
  if (typeof value.message === 'string' && (path || 'code' in value)) return entryErrors(value, path, '');
  return Object.entries(value).flatMap(([key, item]) =>
    errorsIn(item, key === '_errors' ? path : path + pointerStep(key)),
  );
}

export function stringsIn(value: unknown): string[] {
  return [value].flat().filter((part): part is string => typeof part === 'string' && part !== '');
}

/** One entry of a list. class-validator's have `constraints` and `children`. */
function entryErrors(entry: Record<string, unknown>, parent: string, place = placeOf(entry)): FieldError[] {
  const { constraints, children, code } = entry;
  const path = parent + place;
  const messages = isRecord(constraints)
    ? stringsIn(Object.values(constraints))
    : MESSAGES.map((key) => stringsIn(entry[key])).find((texts) => texts.length > 0);
  return [
    ...(messages?.length ? [{ path, messages, code: stringsIn(code)[0] }] : []),
    ...(Array.isArray(children) ? errorsIn(children, path) : []),
  ];
}

/** The JSON Pointer for `/a/0`, `#/a/0`, `a.0`, `a[0]` or `['a', 0]`. */
function placeOf(entry: Record<string, unknown>): string {
  const { source, constraints, children, property } = entry;
  if ((constraints ?? children) && typeof property === 'string') return pointerStep(property);
  const places = [isRecord(source) ? source.pointer : undefined, ...PLACES.map((key) => entry[key])];
  const place = places.find((candidate) => typeof candidate === 'string' || Array.isArray(candidate)) ?? [];
  if (typeof place === 'string' && /^#?\//.test(place)) return place.replace(/^#/, '');
  const steps: unknown[] = typeof place === 'string' ? place.split(/[.[\]]/).filter(Boolean) : place;
  return steps.map((step) => pointerStep(String(isRecord(step) ? step.key : step))).join('');
}
