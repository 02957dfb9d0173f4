export { PlannableMcpModule, type PlannableMcpOptions } from './module.js';
