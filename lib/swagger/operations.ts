import type { OpenAPIObject } from '@nestjs/swagger';
import type { DecisionsController } from '../http/endpoints/decisions-controller.js';
import type { PlansController } from '../http/endpoints/plans-controller.js';
import type { Route } from '../http/routes.js';
import * as schemas from './schemas.js';
import { text, type SchemaJson } from './typed-schema.js';

export type OpenApiOperation = NonNullable<OpenAPIObject['paths'][string]['get']>;
type OpenApiParameter = Exclude<NonNullable<OpenApiOperation['parameters']>[number], { $ref: string }>;
type Responses = OpenApiOperation['responses'];

/** An endpoint's `Route.handler`. `ENDPOINTS` must have each one, so an undocumented endpoint does not compile. */
type EndpointName =
  `PlansController.${keyof PlansController & string}` | `DecisionsController.${keyof DecisionsController}`;

const PROBLEM = { 'application/problem+json': { schema: schemas.problemDetails.json } };

const HTML = { 'text/html': { schema: text.json } };

const REDIRECT_TO_REVIEW = { 303: { description: 'For `Accept: text/html`, a redirect to the review page' } };

/** The statuses with which the route's own guards refuse a preview. Any other 4xx becomes a blocked plan. */
const PASSED_THROUGH = ['401', '403', '429'];

const CURSOR = parameter('query', 'cursor', 'From a `next` link.');

const PREVIEW_HEADERS = [
  parameter('header', 'Idempotency-Key', 'A repeat with the same key and request gets the same plan.'),
  parameter('header', 'Decision-Id', "Holds the plan to that decision's reads."),
];

const ENDPOINTS: Readonly<Record<EndpointName, Omit<OpenApiOperation, 'tags'>>> = {
  'PlansController.execute': {
    summary: 'Execute a plan',
    description:
      'Takes no body. It commits once, and a repeat gets the same execution. For a public route, that is without its result.',
    responses: responsesOf('What the plan did', schemas.execution),
  },
  'PlansController.awaiting': {
    summary: "List the plans that wait for the caller's approval",
    parameters: [CURSOR],
    responses: responsesOf('A page, which may be empty and still have a `next`', schemas.planListing, HTML),
  },
  'PlansController.approve': {
    summary: "Approve another caller's plan",
    responses: { ...responsesOf('The plan, approved', schemas.plan), ...REDIRECT_TO_REVIEW },
  },
  'PlansController.reject': {
    summary: 'Reject a plan',
    description: 'The same as revoking it, for a form, which cannot send a DELETE.',
    responses: { ...responsesOf('The plan, revoked', schemas.plan), ...REDIRECT_TO_REVIEW },
  },
  'PlansController.get': {
    summary: 'Read a plan',
    responses: responsesOf(
      'The plan with its present status. Its reads are not checked again.',
      schemas.plan,
      HTML,
    ),
  },
  'PlansController.revoke': {
    summary: 'Revoke a plan',
    responses: responsesOf('The plan, revoked', schemas.plan),
  },
  'PlansController.changes': {
    summary: "Page through a plan's changes",
    parameters: [CURSOR],
    responses: responsesOf('Every group or, with a cursor, more rows of one', schemas.changesPage, HTML),
  },
  'PlansController.effects': {
    summary: "Page through a plan's effects and their delivery",
    parameters: [CURSOR],
    responses: responsesOf('Every group or, with a cursor, more items of one', schemas.effectsPage, HTML),
  },
  'PlansController.manifest': {
    summary: 'See what a plan read, and how execution checks it',
    parameters: [CURSOR],
    responses: responsesOf('The manifest', schemas.manifest),
  },
  'DecisionsController.open': {
    summary: 'Open a decision',
    description: 'Send its id as `Decision-Id` on GETs to any route, and on the preview.',
    requestBody: {
      required: false,
      content: {
        'application/json': { schema: schemas.decisionRequest.json, example: { isolation: 'serializable' } },
      },
    },
    responses: responsesOf('The decision', schemas.decision),
  },
  'DecisionsController.get': {
    summary: 'Read a decision',
    responses: responsesOf('The decision', schemas.decision),
  },
  'DecisionsController.close': {
    summary: 'Abort a decision, and release its locks',
    responses: responsesOf('The decision, aborted', schemas.decision),
  },
};

/** One of the library's own endpoints, at a path such as `/plans/{planId}`. */
export function endpointOperation({ handler, path }: Route): OpenApiOperation {
  const { parameters = [], ...rest } = ENDPOINTS[handler as EndpointName];
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, key]) => parameter('path', key!));
  return {
    operationId: `Plannable${handler.replace('Controller.', '_')}`,
    tags: [handler.replace(/Controller\..*/, '')],
    ...rest,
    parameters: [...inPath, ...parameters],
  };
}

/** The `/plan` operation for a route: it takes the same request, and answers with a plan. */
export function previewOperation(route: OpenApiOperation, { anonymous }: Route): OpenApiOperation {
  const { operationId, summary, description, parameters = [], responses, callbacks: _none, ...same } = route;
  const headers = parameters.flatMap((own) =>
    'in' in own && own.in === 'header' ? own.name.toLowerCase() : [],
  );
  const refusals = Object.entries(responses)
    .filter(([status]) => PASSED_THROUGH.includes(status))
    .map(([status, own]) => [status, withProblemContent(own)] as const);
  const intro = 'Says what the request would do, and does none of it.';
  const planned = 'A plan. If the request would be refused, it is `blocked` and `validation` says why.';
  const addedHeaders = PREVIEW_HEADERS.filter(
    ({ name }) => !anonymous && !headers.includes(name.toLowerCase()),
  );
  return {
    ...same,
    ...(operationId && { operationId: `${operationId}_plan` }),
    summary: summary ? `Preview: ${summary}` : 'Preview this request',
    description: description ? `${intro}\n\n${description}` : intro,
    parameters: [...parameters, ...addedHeaders],
    responses: { ...responsesOf(planned, schemas.plan), ...Object.fromEntries(refusals) },
  };
}

function withProblemContent(response: Responses[string]): Responses[string] {
  if (!response || '$ref' in response) return response;
  return { ...response, content: { ...PROBLEM, ...(response.content ?? { 'application/json': {} }) } };
}

function responsesOf(description: string, { json }: { json: SchemaJson }, others = {}): Responses {
  return {
    200: { description, content: { 'application/json': { schema: json }, ...others } },
    default: {
      description: "A problem, or the app's own refusal in the app's own form",
      content: { ...PROBLEM, 'application/json': {}, ...others },
    },
  };
}

function parameter(place: OpenApiParameter['in'], name: string, description?: string): OpenApiParameter {
  const required = place === 'path';
  return { name, in: place, required, ...(description && { description }), schema: text.json };
}
