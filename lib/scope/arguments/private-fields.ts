import { prototypesOf } from '../../plan/plain-data.js';

// No code outside a class can read its `#private` fields, so these checks read the class's source code.

/** A private field as it is written, or as TypeScript, Babel, SWC and esbuild rewrite it for older targets. */
const FIELD = /this\.#|PrivateField|_private_field|__privateGet/;

/** A rewritten read or write of a private field, with the field's name. */
const REWRITTEN = /\w*private(?:_?field)?_?(get|set)\w*\(this,\s*(\w+)(?:,\s*"f")?\)?/gi;

/** An assignment to a private field or a part of it, or a change to an array in it. `??=` only fills a cache. */
const CHANGE =
  /(?:\+\+|--)this\.#|this\.#[\w$]+(?:\.[\w$]+|\[[^\]]*\])*(?:\s*(?:[-+*/%]?=(?!=|[\s,]*this\.#[\w$]+ \?\?)|\+\+|--)|\.(?:push|pop|shift|unshift|splice)\()/;

export function hasPrivateFields(instance: object): boolean {
  return prototypesOf(instance).some(({ constructor }) => FIELD.test(String(constructor)));
}

/** Whether a class changes a private field after its constructor, so that a new instance would not have its value. */
export function changesPrivateFields(instance: object): boolean {
  return prototypesOf(instance).some(({ constructor }) => {
    const source = String(constructor).replaceAll(
      REWRITTEN,
      (_call, access: string, name: string) => `this.#${name}${access.toLowerCase() === 'set' ? ' = ' : ''}`,
    );
    const methods = withoutConstructor(source);
    // Many clients have a `set` or an `add`, so these count only on a field that starts as a Map or a Set.
    const collections = source.matchAll(
      /(?:#|\b(?=_))([\w$]+)(?:\s*=[\s,]*|\.set\(this,\s*)new (?:Map|Set)\b/g,
    );
    return (
      CHANGE.test(methods) ||
      [...collections].some(([, name]) =>
        ['set', 'add', 'delete', 'clear'].some((method) => methods.includes(`#${name}.${method}(`)),
      )
    );
  });
}

function withoutConstructor(source: string): string {
  const start = source.search(/(?<![.\w])constructor\s*\(/);
  if (start < 0) return source;
  let depth = 0;
  for (const { 0: bracket, index } of source.slice(start).matchAll(/[(){}]/g)) {
    depth += '({'.includes(bracket) ? 1 : -1;
    if (depth === 0 && bracket === '}') return source.slice(0, start) + source.slice(start + index);
  }
  return source;
}
