import { serveNotes } from './notes.js';

void serveNotes({});
