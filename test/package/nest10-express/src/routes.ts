export const ROUTES = {
  'optional/:id?': ['optional', 'optional/7'],
  'middle/:language?/page': ['middle/page', 'middle/en/page'],
  'digits/:id(\\d+)': ['digits/7'],
  'slug/:slug([^/]+)/edit': ['slug/a-b/edit'],
  'range/:from-:to': ['range/1-9'],
  'file/:name.:format?': ['file/a', 'file/a.csv'],
  'by-(name|slug)/:id': ['by-name/7', 'by-slug/7'],
  'colou?r': ['color', 'colour'],
  'item(s)?/:id': ['item/7', 'items/7'],
};
