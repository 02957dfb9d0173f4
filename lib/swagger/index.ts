export { withPlans, type WithPlansOptions } from './with-plans.js';
