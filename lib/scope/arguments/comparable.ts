import { copier } from '../../plan/copy.js';
import type { Json } from '../../plan/json.js';
import { encode, hasToJson, toPlainFields } from '../../plan/plain-data.js';
import { isCopyable } from '../copyable.js';
import { catchingOverflow, type Receiver } from './argument-codec.js';

/**
 * The form in which a preview and its execution compare the arguments of an effect that has no `describe`. An instance
 * is compared by its `toJSON` alone if that gives a primitive, as a decimal's does, or the effect only serialises it.
 */
export function comparable(
  args: readonly unknown[],
  { serializes, durable }: Receiver & Readonly<{ durable?: boolean | undefined }>,
): Json {
  return catchingOverflow(() =>
    encode(durable === false ? withoutLiveObjects(args) : args, (instance) => {
      if (!hasToJson(instance)) return toPlainFields(instance);
      const json = instance.toJSON();
      const fields = serializes || typeof json !== 'object' ? [] : toPlainFields(instance).fields;
      return { fields: [...fields.filter(([key]) => key !== 'toJSON'), ['toJSON', json]] };
    }),
  );
}

/** An effect that is not durable may be given anything. What is not data, such as a socket, is compared by its class. */
function withoutLiveObjects(args: readonly unknown[]): unknown {
  return copier(isCopyable, (live) =>
    ArrayBuffer.isView(live)
      ? live
      : `(${String((live.constructor as { name?: string } | undefined)?.name)})`,
  )(args);
}
