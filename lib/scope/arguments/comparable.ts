import type { Json } from '../../plan/json.js';
import { encode, hasToJson, toPlainFields } from '../../plan/plain-data.js';
import { catchingOverflow, type Receiver } from './argument-codec.js';

/**
 * The form in which a preview and its execution compare the arguments of an effect that has no `describe`. An instance
 * is compared by its `toJSON` alone if that gives a primitive, as a decimal's does, or the effect only serialises it.
 */
export function comparable(args: readonly unknown[], { serializes }: Receiver): Json {
  return catchingOverflow(() =>
    encode(args, (instance) => {
      if (!hasToJson(instance)) return toPlainFields(instance);
      const json = instance.toJSON();
      const fields = serializes || typeof json !== 'object' ? [] : toPlainFields(instance).fields;
      return { fields: [...fields.filter(([key]) => key !== 'toJSON'), ['toJSON', json]] };
    }),
  );
}
