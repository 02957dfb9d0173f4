/** A trigger with a function of the same name, which runs `body` and then lets the row through. */
export function trigger(
  name: string,
  when: string,
  body: string,
  variables = '',
  args = '',
  kind = '',
): string {
  return `
    CREATE FUNCTION "${name}"() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE ${variables}
      BEGIN ${body}; RETURN coalesce(NEW, OLD); END $$;
    CREATE ${kind} TRIGGER "${name}" ${when} EXECUTE FUNCTION "${name}"(${args});`;
}
