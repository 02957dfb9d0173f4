import type { Json } from '../../plan/json.js';
import { encode, hasToJson, toPlainFields } from '../../plan/plain-data.js';
import { withinStack, type Receiver } from './argument-codec.js';

/**
 * The arguments of an effect that has no `describe`, as a preview and its execution must agree on them. A value such
 * as a date or a decimal counts by its JSON alone. So does anything that is only serialised.
 */
export function comparable(args: readonly unknown[], { serializes }: Receiver): Json {
  return withinStack(() =>
    encode(args, (instance) => {
      if (!hasToJson(instance)) return toPlainFields(instance);
      const json = instance.toJSON();
      const fields = serializes || typeof json !== 'object' ? [] : toPlainFields(instance).fields;
      return { fields: [...fields.filter(([key]) => key !== 'toJSON'), ['toJSON', json]] };
    }),
  );
}
