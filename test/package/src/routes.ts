/** Patterns in the syntax of the app's router, each with paths that it matches. An app may replace this file. */
export const ROUTES = { 'optional{/:id}': ['optional', 'optional/7'] };
