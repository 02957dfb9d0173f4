export const ROUTES = {
  'optional/:id?': ['optional', 'optional/7'],
  'digits/:id(^\\d+$)': ['digits/7'],
  'range/:from-:to': ['range/1-9'],
  'verb::run': ['verb:run'],
};
