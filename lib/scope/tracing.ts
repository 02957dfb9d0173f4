import { SpanStatusCode, trace, type Attributes, type Span } from '@opentelemetry/api';
import { PlanError } from '../plan/problem.js';

/** Runs work in a span. An error gives the span its code or class alone, since its message may hold values. */
export function traced<T>(
  name: string,
  attributes: Attributes,
  work: (span: Span) => Promise<T>,
): Promise<T> {
  const tracer = trace.getTracer('nestjs-plannable');
  return tracer.startActiveSpan(`plannable.${name}`, { attributes }, async (span) => {
    try {
      return await work(span);
    } catch (error) {
      const type = error instanceof PlanError ? error.code : error instanceof Error ? error.name : '_OTHER';
      span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
    }
  });
}
