/**
 * Makes one package safe to use in a run. An adapter never imports its package: it is shown what the app has loaded,
 * and patches what it recognises. So it works on every copy and version, and does nothing in an app without one.
 */
export interface Adapter<Target extends object = object> {
  /**
   * Asked of the exports of each loaded CommonJS module, of the app's providers and what their fields hold, and of the
   * prototypes of all those. It must not call a getter, which `defines` never does.
   */
  recognizes(candidate: object): boolean;
  /** Called once for each object that was recognised. */
  install(target: Target): void;
}

/** Whether an object has all of these methods as its own properties. */
export function defines(candidate: object, ...methods: string[]): boolean {
  return methods.every(
    (name) => typeof Object.getOwnPropertyDescriptor(candidate, name)?.value === 'function',
  );
}
